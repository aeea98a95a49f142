"""From a table to a bundle: check the data, run the portfolio, and export validation's choice."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from pydantic_core import to_jsonable_python

from shortcutbench.config.reading import read_mapping
from shortcutbench.config.sweep_file import sweep_of
from shortcutbench.config.tree import Location
from shortcutbench.data.dataset import Dataset
from shortcutbench.data.loading import holding_data
from shortcutbench.data.splits import Data
from shortcutbench.data.vectors import Vectors
from shortcutbench.errors import InputError
from shortcutbench.export.bundle import CARD
from shortcutbench.export.pick.trade_off import TradeOff
from shortcutbench.export.writing import write_export
from shortcutbench.files import absolute
from shortcutbench.fit.backbones import choose_model
from shortcutbench.fit.folder import NAME, RECORDS, SWEEP, FitFolder
from shortcutbench.fit.outcome import Fitted
from shortcutbench.fit.portfolio import Known, portfolio, sweep_text
from shortcutbench.fit.request import Request
from shortcutbench.fit.scarcity import check_enough
from shortcutbench.markup import escape_markdown
from shortcutbench.models.model import SIZE_KEYS
from shortcutbench.plugins import registry
from shortcutbench.records.folder import SweepFolder
from shortcutbench.records.trials import TrialState, outcome
from shortcutbench.sweep import CHECKPOINT_SECONDS
from shortcutbench.sweep.backends.inline import Inline
from shortcutbench.sweep.display import Display
from shortcutbench.sweep.session import Session

HEADER = (
    f"Written by `bench fit`. After editing, run `bench sweep {SWEEP} --out {RECORDS}` in this "
    f"folder. It trains only what is new. `bench export {RECORDS} --out FOLDER` saves the best."
)
ROWS_TO_TUNE_WEIGHTS = 100
"""In each validation group. A smaller one often scores well by luck under weights that are too
weak for it, and inferred groups tend to be small."""

logger = logging.getLogger(__name__)


def run_fit(request: Request, display: Display) -> Fitted:
    folder, settings = FitFolder(request.out), request.dataset
    dataset = cast(Dataset, registry.load("datasets", settings.pop("name")).parse(settings))
    with holding_data(dataset) as data, folder.keeping_its_sweep():
        check_enough(data)
        sweep = _sweep(request, data)
        trade_off = TradeOff.find([_run(sweep, folder, display)], min_average=request.min_average)
        fitted = Fitted(folder, trade_off)
        with folder.new_bundle(sweep_text(sweep, HEADER)) as draft:
            write_export("bundle", {"default": trade_off.best()}, trade_off, draft, False, {}, [])
            blocks = ["## Against ERM", fitted.findings(), *map(escape_markdown, fitted.warnings)]
            with (draft / CARD).open("a", encoding="utf-8") as card:
                card.writelines(f"\n{block}\n" for block in blocks)
    for warning in fitted.warnings:
        logger.warning("%s", warning)
    return fitted


def _sweep(request: Request, data: Data) -> dict[str, Any]:
    machine, resources = Inline().inspected(), {}
    if machine.gpu_problem:
        logger.warning("%s This fit uses the CPU.", machine.gpu_problem)
        machine, resources = replace(machine, gpus=0), {"resources": {"gpus": 0}}
    inputs = data.splits["train"].inputs
    model: dict[str, Any]
    if backbone := request.backbone:
        model = {"backbone": str(absolute(backbone)) if absolute(backbone).is_dir() else backbone}
    else:
        model = choose_model(data, machine)
    if request.size:
        model[SIZE_KEYS[inputs.modality]] = request.size
    logger.info("backbone: %s", model["backbone"])
    on_columns = isinstance(inputs, Vectors) and inputs.encoder is not None
    known = _known(data)
    with_front = request.min_average > 0 or (known != "none" and _has_large_groups(data))
    return {
        "name": NAME,
        "dataset": to_jsonable_python(request.dataset),
        "model": model | {"tuning": "head"},
        **resources,
        **portfolio(known, on_columns, with_front),
    }


def _known(data: Data) -> Known:
    shares = {data.card.known_share(split) for split in ("train", "val")}
    if not data.named_attributes or shares == {0}:
        return "none"
    return "all" if shares == {1} else "some"


def _has_large_groups(data: Data) -> bool:
    return min(data.card.group_sizes["val"].values()) >= ROWS_TO_TUNE_WEIGHTS


def _run(sweep: Mapping[str, Any], folder: FitFolder, display: Display) -> SweepFolder:
    settings = sweep_of([read_mapping(sweep, Location("the sweep", Path.cwd()))], sweep["name"])
    # Inline, since starting Ray takes longer than the portfolio's trials do.
    records = Session(settings, folder.records, True, None, CHECKPOINT_SECONDS).run(display)
    trials = [*map(TrialState.read, records.records())]
    if all(trial.status != "finished" for trial in trials):
        raise InputError(
            f"no model could be trained ({outcome(trials[0])}). `bench trials {records.path}` "
            "lists the causes."
        )
    return records
