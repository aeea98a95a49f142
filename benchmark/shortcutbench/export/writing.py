"""Write an export, and prove on recorded predictions that it is the model that was trained."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file

from shortcutbench.data.loading import true_data
from shortcutbench.errors import InputError
from shortcutbench.export.bundle import CARD, MANIFEST, WEIGHTS, Bundle, Variant
from shortcutbench.export.formats import FORMATS
from shortcutbench.export.formats.base import (
    RECORDED_TOLERANCES,
    TrainedModel,
    UnsupportedModelError,
    as_recorded,
)
from shortcutbench.export.manifest import EXPORT_MANIFEST, ExportManifest, files_in
from shortcutbench.export.network import plugin, plugin_class, reference_to
from shortcutbench.export.origin import Origin, use_recorded_plugins
from shortcutbench.export.pick.candidates import Candidate
from shortcutbench.export.pick.thresholds import NO_THRESHOLD, Deployed, Thresholding
from shortcutbench.export.pick.trade_off import TradeOff
from shortcutbench.export.predictor import Predictor, agree
from shortcutbench.files import absolute, atomic_folder
from shortcutbench.hashing import sha256_of
from shortcutbench.inputs.types import INPUT_TYPES
from shortcutbench.models.checkpoint_model import with_outputs
from shortcutbench.models.model import Model
from shortcutbench.records.predictions import read_predictions
from shortcutbench.records.provenance import versions
from shortcutbench.train.method import Method

CHECKED_EXAMPLES = 16

logger = logging.getLogger(__name__)


def write_export(
    format_: str,
    variants: Mapping[str, Candidate],
    trade_off: TradeOff,
    out: Path,
    replace: bool,
    moved: Mapping[str, str | Path],
    plugins: Sequence[Path],
    thresholding: Thresholding = NO_THRESHOLD,
) -> tuple[Bundle, Origin]:
    """The first of `variants` becomes the default, and `trade_off` is what picked it.

    The origin holds the data that the export was checked on, which is slow to read again.
    """
    target, candidates = absolute(out), list(variants.values())
    with TemporaryDirectory() as scratch:
        weights = [_weights(own, Path(scratch, str(n))) for n, own in enumerate(candidates)]
        _check_free(target, replace)
        stored = [
            _variant(name, own, path, thresholding.apply(own, trade_off.warnings(own)))
            for (name, own), path in zip(variants.items(), weights, strict=True)
        ]
        use_recorded_plugins([candidate.record.info for candidate in candidates], plugins)
        origin = Origin.find(candidates[0].record.info, moved)
        bundle = _describe(candidates[0], stored, trade_off, origin)
        model = _rebuilt(bundle, candidates, weights, origin)
        model = dataclasses.replace(model, verdict=trade_off.verdict)
        _write(format_, model, target, candidates[0].name)
    return bundle, origin


def _write(format_: str, model: TrainedModel, target: Path, name: str) -> None:
    try:
        FORMATS[format_].check(model)
        with atomic_folder(target, replace=True) as draft:
            FORMATS[format_].export(model, draft)
    except UnsupportedModelError as error:
        other = next(own for own in FORMATS if own != format_ and _may_hold(own, model))
        # Only writing it shows for sure that another format works, and that can take minutes.
        likely = "Use" if other == "bundle" else f"Try --format {other}, or else"
        raise InputError(
            f"the format {format_} cannot hold {name}: {error}. Nothing was "
            f"exported. {likely} --format bundle, which holds any model."
        ) from error


def _may_hold(format_: str, model: TrainedModel) -> bool:
    try:
        FORMATS[format_].check(model)
    except UnsupportedModelError:
        return False
    return True


def _weights(candidate: Candidate, scratch: Path) -> Path:
    recorded = _recorded_weights(candidate)
    if not candidate.mixed:
        return recorded
    save_file(load_file(recorded) | {"head.mix": torch.tensor(candidate.mixed.weights)}, scratch)
    return scratch


def _recorded_weights(candidate: Candidate) -> Path:
    path, folder = candidate.weights_file, candidate.record.folder
    if not path.parent.exists():
        raise InputError(
            f"{folder} has no weights, as in any copy that `bench archive` makes. Give the sweep's "
            f"own folder, such as runs/{candidate.sweep.manifest.name}, or run the sweep to get it."
        )
    try:
        with safe_open(path, "pt"):
            return path
    except (OSError, SafetensorError) as error:
        raise InputError(
            f"{path} is missing or damaged. Restore it, or delete {folder} and run the sweep again."
        ) from error


def _check_free(target: Path, replace: bool) -> None:
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return
    if (target / MANIFEST).is_file():
        own = {target / MANIFEST, target / CARD, *target.glob(WEIGHTS.format("*"))}
    elif (target / EXPORT_MANIFEST).is_file():
        own = {target / name for name in ExportManifest.open(target).files}
    else:
        raise InputError(
            f"{target} exists, and is not a bundle or another export. Choose another folder with "
            "--out."
        )
    if not replace:
        raise InputError(f"{target} exists. Add --replace, or choose another folder with --out.")
    if others := sorted({target / name for name in files_in(target)} - own):
        raise InputError(
            f"replacing the export would delete {others[0]}. Move it, or change --out."
        )


def _variant(name: str, candidate: Candidate, weights: Path, deployed: Deployed) -> Variant:
    return Variant(
        name=name,
        trial=candidate.record.info.key,
        step=candidate.selection.step,
        config=candidate.record.info.config,
        sha256=sha256_of(weights),
        **deployed._asdict(),
    )


def _describe(
    first: Candidate, variants: list[Variant], trade_off: TradeOff, origin: Origin
) -> Bundle:
    config = first.record.info.config
    card = true_data(origin.dataset, origin.data).card
    bits = first.record.info.identity.image_bits
    card = dataclasses.replace(card, image_bits=bits)
    size = card.width or config.size
    assert size, "images and texts have a size, and vectors a width"
    tuning = plugin("tunings", config.tuning_block)
    model = Model(origin.backbone, card.modality, size, tuning)
    if head := first.record.info.identity.head:
        model = with_outputs(model, head, keeps_size=True)
    adapts = plugin_class("methods", config.method_block).adapt is not Method.adapt
    run = first.record.info.variant_of
    return Bundle(
        name=first.sweep.manifest.name,
        chosen=str(trade_off),
        versions=versions(),
        backbone=reference_to(origin.backbone),
        inputs=INPUT_TYPES[card.modality]
        .spec(origin.dataset, origin.data.splits["val"].inputs, model)
        .model_copy(update={"bits": bits}),
        data=card,
        tuning=config.tuning_block,
        head=model.head,
        method=run["method"] if run else config.method_block if adapts else None,
        varies=run["setting"] if run else None,
        precision=config.precision,
        seed=config.seed,
        variants=variants,
    )


def _rebuilt(
    bundle: Bundle, candidates: Sequence[Candidate], weights: list[Path], origin: Origin
) -> TrainedModel:
    predictor = Predictor(bundle, weights, origin.backbone, batch_size=CHECKED_EXAMPLES)
    bundle.probe_logits = predictor._probe()[0].tolist()
    val = origin.data.splits["val"]
    rows = np.linspace(0, len(val) - 1, min(len(val), CHECKED_EXAMPLES)).astype(int).tolist()
    examples = INPUT_TYPES[val.inputs.modality].examples(val.inputs, rows)
    recorded = [
        _recorded_logits(candidate)[rows] + predictor._offsets(name)
        for name, candidate in zip(predictor.variants, candidates, strict=True)
    ]
    for name, candidate, logits in zip(predictor.variants, candidates, recorded, strict=True):
        _check_reproduces(predictor.logits(examples, name), logits, candidate, predictor)
    return TrainedModel(bundle, weights, predictor, origin.dataset.terms, examples, recorded[0])


def _recorded_logits(candidate: Candidate) -> NDArray[np.floating]:
    if candidate.mixed:
        return candidate.mixed.logits["val"]
    recorded = read_predictions(candidate.record, candidate.selection.step, "val").logits
    assert recorded is not None, "only a compact copy has no logits, and it has no weights either"
    return recorded


def _check_reproduces(
    found: NDArray[np.floating],
    recorded: NDArray[np.floating],
    candidate: Candidate,
    predictor: Predictor,
) -> None:
    if not as_recorded(found, recorded, predictor):
        raise InputError(
            f"rebuilt from its settings and weights, {candidate.name} does not give its recorded "
            f"predictions (logits differ by up to {np.abs(found - recorded).max():.3g}), so "
            "nothing was exported. A method must change the network only in `adapt`, and keep "
            "what it learns in parameters or buffers. If its code has changed, run the sweep again."
        )
    if not agree(found, recorded, RECORDED_TOLERANCES[predictor._bundle.precision]):
        logger.warning(
            "%s turns the rounding of bf16 into jumps: here, some logits differ from the recorded "
            "ones by up to %.2g. For the same answers on every device, train it in fp32.",
            candidate.name,
            np.abs(found - recorded).max(),
        )
