from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import cross_entropy

from shortcutbench import Batch, DataCard, EarlierRun, InputError, Method, Trainer, Tuning
from shortcutbench_methods.first_stage import unused_first_stage_keys
from shortcutbench_methods.inactivity import count_misses
from shortcutbench_methods.mixing import discovery
from shortcutbench_methods.mixing.blending import blend, draw_shares
from shortcutbench_methods.mixing.concepts import (
    ConceptBank,
    digest_concepts,
    generate_bank,
    list_concepts,
    read_bank,
)
from shortcutbench_methods.reweighting.erm import ERM

BLEND_ALPHA = 2.0


class DISC(Method):
    """Discover and cure: find the concepts that stand in for a class, and add them to the others.

    It continues an ERM run, whose features are clustered within each class. In each round, one
    cluster of every class forms an environment e, with gradient G_e for the head's weights, and a
    linear SVM gives each concept a direction v. The concept's sensitivity for class c is
    Var_e (G_e v)_c. Each step blends images outside c with c's concepts, drawn in proportion to
    their sensitivity, and adds the cross-entropy of the blends to that of the plain batch.

    Needs no groups. Deviations: PCA replaces UMAP. Rounds are shares of the budget, and each
    redraws the environments. A concept belongs for good to the class whose logit its images raise
    most in the ERM model; the paper's rule, the summed gradient, vanishes as training converges.
    Each image is blended for one other class at random, not for all. The generated bank has only
    flat colours and simple textures, and cannot cure a shortcut that looks like none of them.
    """

    name = "disc"
    version = 2
    citation = "Wu, Yuksekgonul, Zhang and Zou, ICML 2023, arXiv 2305.00650"
    needs_pixels = True
    search_space = {"clusters": {"choice": [2, 3, 4, 5]}}

    concepts: Path | None = None
    """A folder with a subfolder of images for each concept. By default they are generated."""
    concepts_digest: str | None = None
    """Filled in from the folder, so that a trial's key follows the images and not their path."""
    images_per_concept: NonNegativeInt = 20
    """The most that are used. With 0, the first stage simply continues."""
    clusters: int = Field(default=3, ge=2)
    rounds: PositiveInt = 5
    first_stage_budget: PositiveFloat = 0.2
    first_stage_train: dict[str, Any] = {}

    _bank: ConceptBank
    _clusters: NDArray[np.int64]
    _owners: Tensor | None = None
    _round: int = -1
    _probabilities: NDArray[np.float64]

    def resolve(self, data: DataCard) -> Self:
        files = self.concepts and list_concepts(self.concepts, self.images_per_concept)
        digest = digest_concepts(files) if files else None
        return self.model_copy(update={"concepts_digest": digest})

    def file_digests(self) -> dict[str, str]:
        return {}  # `concepts_digest` covers the images that are used.

    def unused_with(self, train: Mapping[str, Any], tuning: Tuning) -> set[str]:
        return unused_first_stage_keys(self.first_stage_train, train)

    def stages(self) -> Mapping[str, EarlierRun]:
        run = EarlierRun(ERM(), self.first_stage_budget, self.first_stage_train, continued=True)
        return {"erm": run}

    def setup(self, trainer: Trainer) -> None:
        if not self.images_per_concept:
            return
        self._bank = self._load_bank(trainer)
        logits, features = trainer.infer(trainer.train)
        seed = int(trainer.rng("clusters").integers(2**32))
        labels = trainer.train.labels
        self._clusters = discovery.cluster_classes(features, logits, labels, self.clusters, seed)

    def loss(self, trainer: Trainer, batch: Batch) -> Tensor:
        if not self.images_per_concept:
            return super().loss(trainer, batch)
        if (current := int(trainer.spent() * self.rounds)) != self._round:
            self._round, self._probabilities = current, self._discover(trainer)
        rng = trainer.rng("mixing", trainer.step)
        concepts = draw_foreign_concepts(batch.labels.tolist(), self._probabilities, rng)
        unpaired = torch.from_numpy(concepts < 0).to(trainer.device)
        count_misses(trainer, "unpaired_examples", int(unpaired.sum()), trainer.batch_size)
        shares = draw_shares(BLEND_ALPHA, batch.inputs, rng).masked_fill(unpaired, 1)
        blends = blend(batch.inputs, self._bank.draw(concepts, rng).to(batch.inputs), shares)
        cured = cross_entropy(trainer.forward(blends).logits, batch.labels)
        return super().loss(trainer, batch) + cured

    def _load_bank(self, trainer: Trainer) -> ConceptBank:
        size = trainer.train.batch(np.zeros(1, dtype=np.int64)).inputs.shape[-1]
        if self.concepts is None:
            return generate_bank(self.images_per_concept, size, trainer.rng("concepts"))
        files = list_concepts(self.concepts, self.images_per_concept)
        if digest_concepts(files) != self.concepts_digest:
            raise InputError(f"{self.concepts} changed while the sweep ran. Run the sweep again.")
        return read_bank(files, size)

    def _discover(self, trainer: Trainer) -> NDArray[np.float64]:
        """For each class, the probability of drawing each concept."""
        rng, labels = trainer.rng("discovery", trainer.step), trainer.train.labels.cpu().numpy()
        gradients = []
        for rows in discovery.match_clusters(self._clusters, labels, self.clusters, rng):
            sample = trainer.train.batch(rng.permutation(rows)[: 4 * trainer.batch_size])
            logits, features = trainer.infer(sample.inputs)
            gradients.append(discovery.head_gradient(features, logits, sample.labels))
        seen = [trainer.infer(images.to(trainer.device) / 255) for images in self._bank.images]
        scores = torch.stack([output.logits.mean(0) for output in seen])
        if not scores.isfinite().all():
            # The SVM would raise an obscure error; the next evaluation reports the divergence.
            return np.zeros(scores.T.shape)
        vectors = discovery.concept_vectors([output.features for output in seen])
        sensitivity = discovery.sensitivities(torch.stack(gradients), vectors)
        if self._owners is None:
            # Decided once: blending ties a concept to the other classes, so its owner would flip.
            self._owners = (scores - scores.mean(0)).argmax(1)
        return discovery.concept_probabilities(sensitivity, self._owners).cpu().numpy()


def draw_foreign_concepts(
    labels: list[int], probabilities: NDArray[np.float64], rng: np.random.Generator
) -> NDArray[np.int64]:
    """For each label, a concept of some other class, or -1 if no other class has any."""
    drawn = np.full(len(labels), -1)
    for row, label in enumerate(labels):
        weights = np.delete(probabilities, label, axis=0).sum(0)
        if weights.any():
            drawn[row] = rng.choice(len(weights), p=weights / weights.sum())
    return drawn
