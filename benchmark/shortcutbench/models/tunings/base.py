"""A tuning says what is trainable. A linear head always is."""

from typing import ClassVar

from torch import nn

from shortcutbench.data.inputs import Modality
from shortcutbench.data.splits import DataCard
from shortcutbench.errors import SettingError
from shortcutbench.models.backbones.base import Backbone
from shortcutbench.models.classifier import Classifier
from shortcutbench.models.heads import SingleLogitHead
from shortcutbench.models.tunings.default_recipe import DefaultRecipe, rate_by_length, rate_by_size
from shortcutbench.plugins.base import Plugin


class Tuning(Plugin):
    modality: ClassVar[Modality | None] = None
    """What its backbone must read, if that matters."""
    changes_encoder: ClassVar[bool] = True
    """If not, the backbone's output for an unaugmented input is computed once, as a stage."""
    trains_features: ClassVar[bool] = True
    """Whether training changes the features that the head reads."""
    routes_examples: ClassVar[bool] = False
    """Whether BENCH_PLAIN leaves its dropout masks alone, and so stays out of a trial's key."""
    trains_projection: ClassVar[bool] = False
    """Whether the encoder stops before the backbone's projection, which `adapt` makes the neck."""
    needs_text_tower: ClassVar[bool] = False
    classifies_by_text: ClassVar[bool] = False
    """Whether, given a text tower, the classes' text embeddings take the linear head's place."""
    usual_rates: ClassVar[tuple[float, float]] = (3e-3, 3e-4)
    """The default learning rates on backbones of BERT-Tiny's and of BERT-Base's size."""

    def check(self, data: DataCard) -> None:
        """Check the settings against the data, before anything loads."""

    def default_recipe(self, data: DataCard, checkpoint_bytes: int) -> DefaultRecipe:
        """For a sweep that names no optimiser and no rate, or no length.

        `checkpoint_bytes` is the size of the backbone's files, and 0 if a plugin builds it.
        """
        return DefaultRecipe(lr=rate_by_size(checkpoint_bytes, *self.usual_rates))

    def build(self, backbone: Backbone, checkpoint_activations: bool) -> nn.Module:
        """The module from inputs to features, given the frozen backbone."""
        return backbone

    def adapt(self, model: Classifier, data: DataCard) -> None:
        """Replace the neck or the head. The encoder is empty if its features are cached."""


class Head(Tuning):
    """Train a linear head on the frozen backbone."""

    name = "head"
    changes_encoder = False
    trains_features = False

    def default_recipe(self, data: DataCard, checkpoint_bytes: int) -> DefaultRecipe:
        # Image backbones give longer feature vectors than sentence encoders and tables do.
        usual = 3e-3 if data.modality == "images" else 1e-2
        return DefaultRecipe(lr=rate_by_length(data.embedding_length, usual), min_steps=1000)


class Full(Tuning):
    """Train every weight."""

    name = "full"

    freeze_batch_norm: bool = False
    """Normalise with the pretrained statistics, so that the examples of a batch do not interact."""
    single_logit: bool = False
    """For two classes: train one logit, from Xavier-uniform weights, and hold the other at 0."""

    def check(self, data: DataCard) -> None:
        if self.single_logit and len(data.classes) != 2:
            raise SettingError(
                "single_logit", f"it needs two classes, and the data has {len(data.classes)}."
            )

    def default_recipe(self, data: DataCard, checkpoint_bytes: int) -> DefaultRecipe:
        if not checkpoint_bytes:
            # A network that must learn to see needs many more passes than one on a table does.
            epochs = 40 if data.modality == "images" else 5
            return DefaultRecipe(lr=3e-3, epochs=epochs, min_steps=1000)
        return DefaultRecipe(lr=rate_by_size(checkpoint_bytes, tiny=3e-4, base=3e-5))

    def adapt(self, model: Classifier, data: DataCard) -> None:
        if self.single_logit:
            model.head = SingleLogitHead(model.width)

    def build(self, backbone: Backbone, checkpoint_activations: bool) -> nn.Module:
        backbone.unfreeze(batch_norm=not self.freeze_batch_norm)
        backbone.train_within(checkpoint_activations)
        return backbone
