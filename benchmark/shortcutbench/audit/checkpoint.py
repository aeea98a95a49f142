"""A timm or transformers classifier, with its own head and preprocessing."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from shortcutbench.audit.table import AuditedTable
from shortcutbench.config.run_settings import ModelKeys
from shortcutbench.data.images import Framing
from shortcutbench.data.inputs import Inputs
from shortcutbench.data.splits import DataCard
from shortcutbench.errors import InputError, SettingError
from shortcutbench.export.answers import Answers
from shortcutbench.export.network import run_network
from shortcutbench.export.predictor import move_to
from shortcutbench.inputs.types.base import InputSpec
from shortcutbench.models.backbones.pretrained import find_backbone
from shortcutbench.models.checkpoint_model import with_own_head
from shortcutbench.models.checkpoints.classes import head_outputs
from shortcutbench.models.classifier import Classifier
from shortcutbench.models.model import SIZE_KEYS, Model
from shortcutbench.models.tunings.base import Head
from shortcutbench.stage import OnProgress

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class AuditedCheckpoint:
    network: Classifier
    model: Model
    spec: InputSpec
    classes: Sequence[str]

    @classmethod
    def load(
        cls,
        reference: str,
        table: AuditedTable,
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
        return cls(network, model, table.with_its_scale(spec), classes)

    def answer(self, inputs: Inputs, on_progress: OnProgress, batch_size: int) -> Answers:
        model = self.network, self.model, self.spec
        logits = run_network(*model, inputs, "logits", batch_size, on_progress)
        return Answers.of_logits(self.classes, logits)
