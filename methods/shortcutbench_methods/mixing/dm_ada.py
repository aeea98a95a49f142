from typing import Self

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from shortcutbench import Batch, Classifier, DataCard, Method, Trainer
from shortcutbench_methods.inactivity import count_misses
from shortcutbench_methods.invariance.dann import reverse_gradient
from shortcutbench_methods.invariance.environments import (
    Environments,
    environment_codes,
    with_environments,
)
from shortcutbench_methods.mixing.blending import (
    blend,
    blend_codes,
    draw_partners,
    draw_shares,
    same,
)

DISCRIMINATOR_WIDTH = 128


class DMADA(Method):
    """Domain mixup: blend images across environments, and hide the proportion from an adversary.

    Each image and its one-hot label are mixed with those of an example from another environment,
    in a proportion from Beta(alpha, alpha). A discriminator learns to tell the mixed environment
    label from the features. The model minimises its own cross-entropy minus adversarial_weight
    times the discriminator's. At a weight of 0 there is no discriminator.

    Needs training groups. This is an adaptation: the paper transfers to an unlabelled target
    domain, which these datasets lack. Its decoder, mixing of latent codes, triplet loss and
    pseudo-labels are left out, and the discriminator reads features instead of decoded images.
    """

    name = "dm_ada"
    display_name = "DM-ADA"
    citation = "Xu et al., AAAI 2020, arXiv 1912.01805"
    needs_groups = True
    needs_pixels = True
    predicts_attributes = True
    search_space = {
        "alpha": {"loguniform": [0.1, 10]},
        "adversarial_weight": {"loguniform": [0.01, 1]},
    }

    alpha: PositiveFloat = 2.0
    adversarial_weight: NonNegativeFloat = 0.1
    environments: Environments = "attributes"

    def resolve(self, data: DataCard) -> Self:
        return with_environments(self, self.environments, data)

    def adapt(self, model: Classifier, data: DataCard) -> None:
        if self.adversarial_weight:
            by_kind = {"attributes": data.training_attributes, "groups": data.train_groups}
            names = by_kind.get(self.environments, (*data.environments,))
            model.extras["discriminator"] = nn.Sequential(
                nn.Linear(model.width, DISCRIMINATOR_WIDTH),
                nn.ReLU(),
                nn.Linear(DISCRIMINATOR_WIDTH, len(names)),
            )

    def loss(self, trainer: Trainer, batch: Batch) -> Tensor:
        rng, codes = (
            trainer.rng("mixing", trainer.step),
            environment_codes(batch, self.environments),
        )
        allowed = ~same(codes)
        count_misses(trainer, "unpaired_examples", int((~allowed.any(1)).sum()), trainer.batch_size)
        partners, shares = draw_partners(allowed, rng), draw_shares(self.alpha, batch.inputs, rng)

        def mixed_loss(logits: Tensor, targets: Tensor) -> Tensor:
            return cross_entropy(logits, blend_codes(targets, partners, shares, logits.shape[1]))

        output = trainer.forward(blend(batch.inputs, batch.inputs[partners], shares))
        loss = mixed_loss(output.logits, batch.labels)
        if not self.adversarial_weight:
            return loss
        features = reverse_gradient(output.features, self.adversarial_weight)
        return loss + mixed_loss(trainer.model.extras["discriminator"](features), codes)
