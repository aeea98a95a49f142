"""Tuning of the last stage of CLIP's image tower."""

from shortcutbench.data.splits import DataCard
from shortcutbench.errors import InputError
from shortcutbench.models.classifier import Classifier
from shortcutbench.models.clip.wording import IMAGENET, Wording
from shortcutbench.models.tunings.base import Tuning
from shortcutbench.models.tunings.default_recipe import DefaultRecipe


class Projection(Tuning):
    """Train CLIP's image projection against fixed text embeddings of the classes.

    The projection is a ResNet's attention pool, or a transformer's output matrix.
    """

    name = "projection"
    citation = "Yang, Nushi, Palangi and Mirzasoleiman, ICML 2023, arXiv 2304.03916"
    changes_encoder = False
    trains_projection = True
    needs_text_tower = True
    classifies_by_text = True

    templates: str | tuple[str, ...] = IMAGENET
    class_names: tuple[str, ...] | None = None

    def check(self, data: DataCard) -> None:
        Wording.of_classes(data, self.class_names, self.templates)

    def default_recipe(self, data: DataCard, checkpoint_bytes: int) -> DefaultRecipe:
        return DefaultRecipe(lr=1e-4)

    def adapt(self, model: Classifier, data: DataCard) -> None:
        assert model.clip is not None
        if (projection := model.clip.projection()) is None:
            raise InputError(
                "this image tower ends in no projection. Choose the tuning feature_adapter."
            )
        head = model.text_head(Wording.of_classes(data, self.class_names, self.templates))
        model.neck, model.head = projection.requires_grad_(True), head
        model.width = head.embeddings.shape[1]
