"""`bench export` as a function. Mistakes in its arguments are found before torch is imported."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, get_args

from shortcutbench.addresses import refuse_address
from shortcutbench.errors import InputError, suggest
from shortcutbench.export import FormatName
from shortcutbench.export.pick.thresholds import Thresholding
from shortcutbench.export.pick.trade_off import TradeOff
from shortcutbench.records.folder import SweepFolder
from shortcutbench.tracking.client import resolve_uri

logger = logging.getLogger(__name__)


class Exported(NamedTuple):
    folder: Path
    model_uri: str | None
    """Its address in MLflow, if it was logged."""


def export_model(
    folders: str | Path | Iterable[str | Path],
    out: str | Path | None = None,
    *,
    format: FormatName = "bundle",
    by: str | None = None,
    min_average: float = 0,
    average: str | None = None,
    mix: str | Iterable[str] = (),
    rows: str | Iterable[str] = (),
    trial: str | Iterable[str] = (),
    select: str | None = None,
    original: str | None = None,
    each: str | None = None,
    threshold: str | float | None = None,
    positive: str | None = None,
    replace: bool = False,
    mlflow: bool = False,
    tracking_uri: str | None = None,
    moved: Mapping[str, str | Path] | None = None,
    plugins: str | Path | Iterable[str | Path] = (),
) -> Exported:
    """Do what `bench export` does, with an argument for each of its flags.

    `moved` is `--set`: the new paths of the data or the backbone, by their settings.
    """
    if format not in (known := get_args(FormatName)):
        raise InputError(f"unknown format {format!r}. {suggest(str(format), known)}")
    if each and format != "bundle":
        raise InputError(
            f"the format {format} holds one model, and --each exports several. Use --format "
            "bundle, or choose one model with --rows."
        )
    if not (paths := [Path(folder) for folder in listed(folders)]):
        raise InputError("give at least one sweep's output folder.")
    uri = store_for(mlflow, tracking_uri)
    sweeps = [*map(SweepFolder.open, paths)]
    trade_off = TradeOff.find(
        sweeps,
        by=by,
        min_average=min_average,
        average=average,
        mix=listed(mix),
        rows=listed(rows),
        trial=listed(trial),
        select=select,
        original=original,
    )
    trade_off.check_picks()
    if each:
        trade_off = trade_off.among_those_with(each)
    variants = trade_off.best_for_each(each) if each else {"default": trade_off.best()}
    thresholding = Thresholding.of(threshold, positive, trade_off.metric)

    from shortcutbench.export.mlflow import log_model
    from shortcutbench.export.writing import write_export

    folder = Path(out or sweeps[0].home / format)
    refuse_address(folder)
    files = [Path(file) for file in listed(plugins)]
    bundle, _ = write_export(
        format, variants, trade_off, folder, replace, moved or {}, files, thresholding
    )
    if trade_off.verdict:
        logger.info("%s", trade_off.verdict)
    for candidate, variant in zip(variants.values(), bundle.variants, strict=True):
        logger.info("exported %s", trade_off.describe(candidate))
        if variant.threshold:
            logger.info("it predicts %s", variant.threshold)
    for warning in dict.fromkeys(w for variant in bundle.variants for w in variant.warnings):
        logger.warning("%s", warning)
    return Exported(folder, log_model(folder, uri, paths) if uri else None)


def store_for(mlflow: bool, tracking_uri: str | None) -> str | None:
    """Where the model is to be logged, if anywhere."""
    if tracking_uri and not mlflow:
        raise InputError("--tracking-uri says where to log the model. Add --mlflow.")
    return resolve_uri(tracking_uri) if mlflow else None


def listed(values: Any) -> list[Any]:
    return [values] if isinstance(values, str | Path) else list(values)
