"""The model that is audited: a checkpoint, a bundle or a finished trial."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from shortcutbench.audit.examples import Examples, Table
from shortcutbench.audit.findings import Outputs
from shortcutbench.config.run_settings import ModelKeys
from shortcutbench.data.images import Framing, ImageFiles
from shortcutbench.data.inputs import Inputs
from shortcutbench.data.splits import DataCard
from shortcutbench.errors import InputError, SettingError
from shortcutbench.export.bundle import Bundle
from shortcutbench.export.predictor import load, move_to
from shortcutbench.files import absolute
from shortcutbench.inputs.types import INPUT_TYPES
from shortcutbench.inputs.types.base import Batches, InputSpec, chunks
from shortcutbench.models.backbones.pretrained import PretrainedSource, find_backbone
from shortcutbench.models.checkpoint_model import with_own_head
from shortcutbench.models.checkpoints.classes import head_outputs
from shortcutbench.models.classifier import Classifier
from shortcutbench.models.model import SIZE_KEYS, Model
from shortcutbench.models.tunings.base import Head
from shortcutbench.stage import OnProgress

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class AuditedModel:
    network: Classifier
    model: Model
    spec: InputSpec
    classes: Sequence[str]
    recipe: Mapping[str, Any]
    """The `train` block that made it, if that is known."""

    @classmethod
    def of_checkpoint(
        cls,
        reference: str,
        table: Table,
        renamed: Mapping[str, str | int],
        size: int | None,
        device: str | None,
    ) -> Self:
        """With all its outputs, since in use it can answer with a class that the table lacks."""
        source = find_backbone(reference, Path())
        if source.modality != table.modality:
            raise InputError(
                f"{source.name} reads {source.modality}. Use --{source.modality.removesuffix('s')}."
            )
        keys = ModelKeys.model_fields
        usual = size or keys[SIZE_KEYS[source.modality]].default
        model = Model(source, source.modality, usual, Head())
        classes = sorted({row.name(table.label) for row in table.rows})
        try:
            model = with_own_head(model, classes, renamed, keeps_size=bool(size))
        except SettingError as error:
            cause = error.problem.partition(", as in {")[0].removesuffix(".")
            raise InputError(f"{cause}. Use --class CLASS=OUTPUT.") from error
        names, matched = head_outputs(source).names, model.head or ()
        others = sorted({*range(len(names))} - {*matched})
        uses = Counter([*classes, *(names[n] for n in others)])
        classes += [f"{names[n]} (output {n})" if uses[names[n]] > 1 else names[n] for n in others]
        model = replace(model, head=(*matched, *others))
        card = DataCard("", tuple(classes), {}, (), (), source.modality)
        network = model.assemble(card, seed=0, precision="fp32", trains=False).eval()
        move_to(device, network)
        framing = model.framing or Framing()
        if source.modality == "images" and not model.framing:
            message = "%s's preprocessing cannot be reproduced, so images are squeezed to %d px."
            logger.warning(message, source.name, model.size)
        spec = InputSpec(
            columns=[*table.columns],
            size=model.size,
            resized=framing.stored_size(model.size),
            **framing.model_dump(exclude={"margin"}),
        )
        return cls(network, model, table.with_its_scale(spec), classes, {})

    @classmethod
    def of_bundle(
        cls,
        folder: Path,
        variant: str | None,
        backbone: str | None,
        plugins: Sequence[Path],
        device: str | None,
    ) -> Self:
        bundle = Bundle.open(absolute(folder))
        config = bundle.variants[bundle.find(variant)[0]].config
        predictor = load(folder, device=device, backbone=backbone, plugins=plugins)
        predictor.logits([], variant)  # This loads the variant's weights.
        network, model = predictor._network, predictor._model
        return cls(network, model, bundle.inputs, bundle.data.classes, config.train_block)

    def settings(self, classes: Collection[str]) -> dict[str, Any]:
        """The `model` block of a sweep that starts from its backbone, on data of these classes."""
        settings, source = self.model.values(), self.model.backbone
        if not isinstance(source, PretrainedSource):
            return settings
        if self.model.head:
            outputs = head_outputs(source)
            renamed = {
                name: outputs.reference(output)
                for name, output in zip(self.classes, self.model.head, strict=True)
                if name in classes and outputs.called(name) != [output]
            }
            settings |= {"head": {"name": "pretrained", "classes": renamed}} if renamed else {}
        return settings | {"backbone": str(source.folder) if source.is_local else source.name}

    def outputs(self, examples: Examples, batch_size: int, on_progress: OnProgress) -> Outputs:
        device = next(self.network.parameters()).device
        order: list[int] = []
        logits, features = [], []
        for rows, batch in self._batches(examples.inputs, batch_size):
            with torch.no_grad():
                output = self.network(torch.from_numpy(batch).to(device))
            if not (finite := output.logits.isfinite().all(dim=1)).all():
                name = examples.names[rows[int(finite.int().argmin())]]
                raise InputError(f"the model's output for {name} is not finite. Check its weights.")
            order += rows
            logits.append(output.logits.cpu().numpy())
            # Copied, since a first token's features are a view that holds all tokens in memory.
            features.append(output.features.cpu().numpy().copy())
            on_progress(len(order), len(examples.labels))
        places = np.argsort(order)
        return Outputs(np.concatenate(logits)[places], np.concatenate(features)[places])

    def _batches(self, inputs: Inputs, size: int) -> Batches:
        input_type, everything = INPUT_TYPES[inputs.modality], range(len(inputs))
        if not isinstance(inputs, ImageFiles):
            listed = input_type.examples(inputs, everything)
            yield from input_type.batches(listed, size, self.spec, self.model)
            return

        def decoded(rows: list[int]) -> tuple[list[int], NDArray[Any]]:
            paths = [inputs.paths[row] for row in rows]
            return rows, next(input_type.batches(paths, size, self.spec, self.model))[1]

        # Beside a GPU, decoding is the slow part. One batch for each thread bounds the memory.
        threads = torch.get_num_threads()
        with ThreadPoolExecutor(threads) as pool:
            for rows in chunks(everything, size * threads):
                yield from pool.map(decoded, chunks(rows, size))
