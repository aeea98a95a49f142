from collections.abc import Sequence

from pydantic import Field, PositiveInt
from torch import Tensor

from shortcutbench import DataCard, Examples, GroupSource, Trainer, infer_contexts


class Context(GroupSource):
    """Find a factor that goes with the classes, and moves the features alike in all of them.

    On the leading principal components of the untrained model's features, EM fits
    z = u[class] + v[context] + noise: first with many contexts, and failing that with one for each
    class. An example is hard if its context goes with another class. The fit reads only train, and
    no attribute.

    It falls back to the classes unless one of those models passes its own tests, its contexts lean
    clearly to the classes, and with them balanced a head can still tell the classes apart.

    This method is ours. It cannot tell a shortcut from a real cause of the label, and it needs
    hard examples in at least two classes.
    """

    name = "context"
    version = 4
    takes_steps = False

    ranks: tuple[PositiveInt, ...] = Field(default=(8, 16, 32), min_length=1)
    """The numbers of components, whose fits vote. Beyond five classes they grow with the count."""

    def attributes(self, data: DataCard) -> Sequence[str]:
        return ["easy", "hard"]

    def assign(self, trainer: Trainer, validation: Examples) -> tuple[Tensor, Tensor]:
        train = trainer.train
        first, other = ((trainer.infer(own).features, own.labels) for own in (train, validation))
        found = infer_contexts(*first, trainer.rng("context"), train.clusters, self.ranks, [other])
        codes = found.hard.long()
        trainer.measures["hard_share"] = float(codes[: len(train)].double().mean())
        if found.fallback:
            trainer.warnings.append(f"context fell back to the classes, since {found.fallback}.")
        return codes[: len(train)], codes[len(train) :]
