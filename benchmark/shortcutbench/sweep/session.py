"""One `bench sweep` command: plan, check and run, in as many rounds as its search takes."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

from shortcutbench.addresses import shown
from shortcutbench.config.sweep_file import Sweep
from shortcutbench.errors import InputError
from shortcutbench.evaluate.metrics import registered_metrics
from shortcutbench.files import cache_beside, folder_at
from shortcutbench.models.backbones.pretrained import find_backbone
from shortcutbench.plugins.base import Plugin
from shortcutbench.plugins.files import PluginFile
from shortcutbench.records.folder import SweepFolder, fetch_sweep
from shortcutbench.records.record import publish_leftovers
from shortcutbench.stores.single_files import check_store
from shortcutbench.sweep.backends.base import Backend
from shortcutbench.sweep.backends.cluster import Cluster
from shortcutbench.sweep.backends.devices import cpu_has_bf16
from shortcutbench.sweep.backends.inline import Inline
from shortcutbench.sweep.backends.local_ray import LocalRay
from shortcutbench.sweep.display import Display
from shortcutbench.sweep.original import mark_original
from shortcutbench.sweep.plan import Plan, Planner
from shortcutbench.sweep.preview.estimate import estimate
from shortcutbench.sweep.preview.listing import list_work
from shortcutbench.sweep.runner import Runner
from shortcutbench.sweep.schedule import Schedule, schedule
from shortcutbench.sweep.search.searcher import Searcher
from shortcutbench.sweep.signals import stopping_on_signals
from shortcutbench.sweep.source import source_of
from shortcutbench.sweep.stale import explain_stale
from shortcutbench.sweep.upkeep import refresh_metrics
from shortcutbench.tracking.background import BackgroundMirror

LATER_ROUNDS = " That leaves out the trials which the search has yet to choose."

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Session:
    sweep: Sweep
    out: Path
    inline: bool
    address: str | None
    checkpoint_seconds: float

    def dry_run(self, with_estimate: bool = False) -> str:
        fetch_sweep(self._folder, is_patient=False)
        # Only a cluster has to be asked what machines it has.
        with self._open_backend() if self.address or with_estimate else Inline() as backend:
            planner = self._planner(backend)
            plan, work, folder = self._prepare(planner, self._searcher(planner), backend, True)
            if not with_estimate:
                return list_work(work, folder)
            search = self.sweep.search
            unplanned = self.sweep.size > len(plan.trials) and (
                search.is_adaptive or bool(search.seeds)
            )
            return estimate(plan, work, backend) + LATER_ROUNDS * unplanned

    def run(self, display: Display, mirror: BackgroundMirror | None = None) -> SweepFolder:
        check_store(self._folder)
        check_store(self._cache)
        fetch_sweep(self._folder)
        with ExitStack() as stack:
            backend = stack.enter_context(self._open_backend())
            planner = self._planner(backend)
            searcher = self._searcher(planner)
            runner = Runner(backend, searcher, mirror, display)
            _, work, folder = self._prepare(planner, searcher, backend)
            stack.enter_context(stopping_on_signals())
            runner.run(work, folder)
            while searcher.advance():
                _, work, folder = self._prepare(planner, searcher, backend, is_later=True)
                runner.run(work, folder)
            folder.manifest.stopped_early = sorted(searcher.stopped_early)
            folder.save_manifest()
        return folder

    @property
    def _folder(self) -> Path:
        return folder_at(self.out)

    @property
    def _cache(self) -> Path:
        return cache_beside(self._folder, is_on_cluster=bool(self.address))

    def _planner(self, backend: Backend) -> Planner:
        machine = backend.inspected()
        logger.info("devices: %s", machine.devices)
        return Planner(machine, partial(find_backbone, call=backend.call), self._cache)

    def _open_backend(self) -> Backend:
        if self.address:
            runs = [run for row in self.sweep.rows for run in row]
            used = (
                (r.dataset, r.architecture, r.tuning, r.method, r.source, *r.select) for r in runs
            )
            plugins = {*map(type, chain(*used, registered_metrics().values()))}
            # Plugin files travel with the jobs. The packages that they build on go ahead.
            bases = {base for plugin in plugins for base in plugin.__mro__}
            packaged = [b for b in bases if issubclass(b, Plugin) and not PluginFile.of(b)]
            return Cluster(self.address, packaged, self._cache)
        return Inline() if self.inline else LocalRay()

    def _searcher(self, planner: Planner) -> Searcher:
        return Searcher(self.sweep, planner, self._folder)

    def _prepare(
        self,
        planner: Planner,
        searcher: Searcher,
        backend: Backend,
        is_dry: bool = False,
        is_later: bool = False,
    ) -> tuple[Plan, Schedule, SweepFolder]:
        """Plan the search's current round, and check that the workers can do it."""
        plan = planner.plan(self.sweep.name, searcher.rows())
        plan.manifest.stopped_early = sorted(searcher.stopped_early)
        plan.manifest.table = self.sweep.table
        mark_original(
            plan.manifest, self.sweep.original, map(planner.data_of, plan.trials.values())
        )
        searcher.disclose(plan.manifest.trials)
        if any(plan.trials[key].variants for key in searcher.prunable & plan.trials.keys()):
            raise InputError(
                "search.early_stopping cannot judge a run that yields several variants. Remove it."
            )
        folder = SweepFolder(self._folder, plan.manifest, source_of(self.sweep))
        folder.check_writable()
        scheduling = (folder, self.sweep.size, self.checkpoint_seconds, searcher.prunable)
        work = schedule(plan, *scheduling)
        requests = {job.request for job in (*work.stages, *work.trials)}
        if not (is_dry or all(map(plan.machine.places, requests))):
            # Only a node that is up shows how many CPUs a job can have.
            planner.machine = backend.grown_for(requests)
            plan = replace(plan, machine=planner.machine)
            work = schedule(plan, *scheduling)
        missing = [job.key for job in work.trials]
        if not (is_dry or is_later):
            publish_leftovers(folder.records())
        if not is_dry:  # A later round can bring another dataset.
            backend.require_access(plan, folder.path)
        if not is_later:
            _warn_of_slow_bf16(plan, work, backend)
        plan.check_models(missing, backend.call)
        for key in plan.trials.keys() - missing if not is_dry else ():
            refresh_metrics(plan.trials[key], folder.record(key), self.sweep.columns)
        for explanation in explain_stale(folder, missing):
            logger.warning("%s", explanation)
        counts = (len(missing), len(plan.trials))
        logger.info(
            "%s: %d of %d trials to run, into %s", self.sweep.name, *counts, shown(self.out)
        )
        return plan, work, folder


def _warn_of_slow_bf16(plan: Plan, work: Schedule, backend: Backend) -> None:
    on_cpu = (plan.trials[job.key] for job in work.trials if not job.request.gpus)
    if any(t.recipe.precision == "bf16" for t in on_cpu) and not backend.call(cpu_has_bf16):
        logger.warning(
            "this CPU has no bf16 instructions, so train.precision: bf16 is four to eight times "
            "slower than fp32. Add --set train.precision=fp32."
        )
