"""A Ray cluster that is already running. The command itself runs on one of its nodes."""

import logging
import os
import pickle
import socket
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from shortcutbench import fast_paths
from shortcutbench.addresses import LOCAL_CACHE, address_of, shown
from shortcutbench.data.dataset import FolderDataset
from shortcutbench.errors import InputError, explained, summarize
from shortcutbench.files import data_folder, scratch_folder
from shortcutbench.models.backbones.pretrained import PretrainedSource
from shortcutbench.plugins import registry
from shortcutbench.plugins.files import PluginFile
from shortcutbench.plugins.local_imports import unpackaged_imports
from shortcutbench.sweep.backends.base import Backend, T
from shortcutbench.sweep.backends.node_check import NodeCheck
from shortcutbench.sweep.backends.ray_session import configure_ray, ray_session
from shortcutbench.sweep.backends.shipping import Shipper
from shortcutbench.sweep.backends.survey import Survey, describe, live_nodes, on
from shortcutbench.sweep.backends.waiting import Waiting
from shortcutbench.sweep.jobs import Job, Listener
from shortcutbench.sweep.machine import Machine, ResourceRequest
from shortcutbench.sweep.plan import Plan
from shortcutbench.sweep.signals import raise_if_stopping

CONNECT_SECONDS = 10
PASSED_ON = (LOCAL_CACHE, "AWS_EC2_METADATA_DISABLED")

logger = logging.getLogger(__name__)


class Cluster(Backend):
    def __init__(self, address: str, plugins: Iterable[type], cache: Path) -> None:
        """Workers get this process's copy of the engine, and of the code that plugins build on."""
        super().__init__()
        self._cache, self._shipper = cache, Shipper(cache)
        self._survey, self._check = Survey(), NodeCheck()
        self._waiting = Waiting(self.machine)
        configure_ray()
        _check_reachable(address)
        modules = {__name__, *(plugin.__module__ for plugin in plugins)}
        modules = modules.union(*(unpackaged_imports(own.text) for own in registry.files_in_use()))
        code = sorted({_location(module.partition(".")[0]) for module in modules})
        # No credential goes with them, since Ray shows a job's variables. Each node has its own.
        variables = {name: os.environ[name] for name in PASSED_ON if os.environ.get(name)}
        variables |= {"BENCH_CACHE": shown(cache), "BENCH_DATA": str(data_folder())}
        variables[fast_paths.VARIABLE] = "0" if fast_paths.fast_paths_on() else "1"
        session = ray_session(
            address=address, runtime_env={"py_modules": code, "env_vars": variables}
        )
        try:
            self.enter_context(session)
        except Exception as error:  # Ray has no common class for its refusals.
            raise InputError(
                f"--address: cannot join the Ray cluster at {address} ({summarize(error)}). "
                "Run this on one of its nodes, with its token and its versions of Ray and Python."
            ) from error

    def machine(self) -> Machine:
        return self._survey.machine()

    def inspected(self) -> Machine:
        """By what the nodes declare. Each card is looked at when it first takes work."""
        machine = self.machine()
        if not (machine.nodes or machine.may_grow):
            raise InputError("--address: no node of the cluster has a CPU yet. Start its workers.")
        return replace(machine, devices=describe(machine))

    def grown_for(self, requests: Collection[ResourceRequest]) -> Machine:
        # The node that comes for a GPU may serve the other requests too.
        for request in sorted(requests, key=lambda r: (r.gpus, r.cpus), reverse=True):
            if not self.machine().places(request):
                with self._reserving(request):
                    pass
        return self.machine()

    def call(self, function: Callable[[], T], request: ResourceRequest | None = None) -> T:
        """Without a request it takes nothing from any node, and so waits for none."""
        packed = self._shipper.pack(function)
        if request:
            with self._reserving(request) as place:
                return _answer(_submit(packed, self._check, place, request))
        return _answer(_submit(packed, self._check, on(max(live_nodes(), key=_suitability))))

    def on_each_device(self, function: Callable[[str], T]) -> dict[str, T]:
        tasks = {}
        on_gpu, on_cpu = (self._shipper.pack(partial(function, own)) for own in ("cuda", "cpu"))
        for node in live_nodes():
            gpus, free = (int(node[amounts].get("GPU", 0)) for amounts in ("Resources", "Free"))
            for index in range(free):
                task = _submit(on_gpu, None, on(node), ResourceRequest(0, 1))
                tasks[f"{_name(node)}, GPU {index + 1} of {gpus}"] = task
            if free < gpus:
                message = "%s: other jobs hold %d of its %d GPUs, which are left out"
                logger.warning(message, _name(node), gpus - free, gpus)
            if node["Resources"].get("CPU") and not gpus:
                tasks[f"{_name(node)}, CPU"] = _submit(on_cpu, None, on(node))
        if not tasks:
            logger.warning("no worker is up and free, so none is checked")
        return {place: _answer(task) for place, task in tasks.items()}

    def require_access(self, plan: Plan, out: Path) -> None:
        self._shipper.expect(plan.trials.values())
        needed = {}
        for trial in () if self._shipper.sends_inputs else plan.trials.values():
            if isinstance(backbone := trial.model.backbone, PretrainedSource):
                needed[backbone.folder] = "the backbone (HF_HOME moves downloaded ones)"
            if isinstance(trial.dataset, FolderDataset):
                needed[trial.dataset.folder] = "the dataset (see BENCH_DATA)"
        shared = {path: f"{path}, which holds {what}" for path, what in needed.items()}
        self._scratch = self.enter_context(scratch_folder(out))
        for folder, what in ((out, "the records (see --out)"), (self._cache, "BENCH_CACHE")):
            if not address_of(folder):
                # A fresh folder, since a node may have one of its own under the same name.
                fresh = self.enter_context(scratch_folder(folder))
                shared[fresh] = f"{folder}, which holds {what}"
        self._check = NodeCheck(shared, [*filter(None, map(address_of, (out, self._cache)))])

    def execute(self, jobs: Sequence[Job], listener: Listener) -> None:
        from shortcutbench.sweep.backends.tune import run_with_tune

        run_with_tune(self._scratch, jobs, listener, self._check, self._waiting, self._shipper.pack)

    @contextmanager
    def _reserving(self, request: ResourceRequest) -> Iterator[Any]:
        """Yields the place, once there is one. An autoscaler sees the demand."""
        from ray.util import placement_group, remove_placement_group
        from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

        group = placement_group([{"CPU": request.cpus, "GPU": request.gpus}])
        try:
            while not group.wait(timeout_seconds=1):
                raise_if_stopping()
                self._waiting(request)
            yield PlacementGroupSchedulingStrategy(group)
        finally:
            remove_placement_group(group)


def _location(package: str) -> str:
    """A package's folder, or a lone module's file."""
    module = import_module(package)
    return str(next(iter(getattr(module, "__path__", [])), module.__file__))


def _check_reachable(address: str) -> None:
    """Ray itself would retry a dead address for minutes."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if "://" in address or "@" in address or not (host and port.isdecimal()):
        found = f"***@{address.rpartition('@')[2]}" if "@" in address else address
        raise InputError(f"--address: found {found!r}. Give auto, or the head's HOST:PORT.")
    problem = f"--address: nothing answers at {address}"
    with explained(problem, "Start the cluster.", OSError, OverflowError):
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()


def _name(node: dict[str, Any]) -> str:
    return f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']})"


def _suitability(node: dict[str, Any]) -> tuple[float, ...]:
    """For loading a model: a node that trials run on, with a free GPU if there is one."""
    has, free = node["Resources"], node["Free"]
    return bool(has.get("CPU")), free.get("GPU", 0), has.get("GPU", 0), has.get("memory", 0)


def _submit(
    function: bytes,
    check: NodeCheck | None,
    place: Any,
    request: ResourceRequest | None = None,
) -> Any:
    import ray

    cpus, gpus = (request.cpus, request.gpus) if request else (0, 0)
    options = {"num_cpus": cpus, "num_gpus": gpus, "scheduling_strategy": place}
    task = ray.remote(max_calls=int(bool(gpus)))(_run).options(**options)
    # It is pickled already, since the plugin files must be in use before it can be unpacked.
    return task.remote(function, registry.files_in_use(), check, bool(gpus))


def _run(
    function: bytes, plugin_files: Sequence[PluginFile], check: NodeCheck | None, uses_gpu: bool
) -> Any:
    """Bad input is returned, since Ray would wrap it in a traceback."""
    try:
        registry.use_only(plugin_files)
        if check:
            check(uses_gpu)
        return pickle.loads(function)()
    except InputError as error:
        return error


def _answer(task: Any) -> Any:
    import ray

    if isinstance(returned := ray.get(task), InputError):
        raise returned
    return returned
