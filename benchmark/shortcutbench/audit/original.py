"""The audited model, as a sweep of fixes repeats it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self

from shortcutbench.export.bundle import Bundle
from shortcutbench.export.network import find_same_backbone, plugin
from shortcutbench.export.saved_model import SavedExport
from shortcutbench.inputs.types.base import InputSpec
from shortcutbench.models.backbones.pretrained import PretrainedSource
from shortcutbench.models.checkpoints.classes import head_outputs
from shortcutbench.models.model import Model
from shortcutbench.plugins import registry
from shortcutbench.records.config import TrialConfig
from shortcutbench.train.recipe import Recipe


@dataclass(frozen=True)
class OriginalModel:
    model: Model
    spec: InputSpec
    classes: Sequence[str]
    config: TrialConfig | None = None
    """Of the trial that trained it. A checkpoint has none."""

    @classmethod
    def of_bundle(cls, saved: SavedExport) -> Self:
        bundle, loading = Bundle.open(saved.folder), saved.loading
        for file in loading.plugins:
            registry.use_file(file)
        source = find_same_backbone(bundle.backbone, saved.folder, loading.backbone, "--backbone")
        tuning = plugin("tunings", bundle.tuning)
        model = Model(source, saved.modality, saved.spec.size, tuning, bundle.head)
        config = bundle.variants[bundle.find(loading.variant)[0]].config
        return cls(model, saved.spec, saved.classes, config)

    @property
    def recipe(self) -> dict[str, Any]:
        """The `train` block that made it. One that took no steps has none."""
        block = self.config.train_block if self.config else {}
        return {
            key: value
            for key, value in block.items()
            if block.keys() & {"steps", "epochs"} and key != "sampler"
            # Without its optimiser's name, a recipe would give way to the tuning's.
            if key == "optimizer" or value != Recipe.model_fields[key].default
        }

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
