"""Which trials can be compared. Tables, figures, the report and `pick` all ask here.

Test scores compare on the same data. Rows are rivals on the same task, and validation can rank
them if it also saw the same groups.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Self, TypeVar

from shortcutbench.records.formats import TrialInfo

T = TypeVar("T")


class Task(NamedTuple):
    """Data with a fixed backbone."""

    fingerprint: str
    backbone: str
    correlation: str
    """It changes the training examples, and no others."""

    @classmethod
    def of(cls, info: TrialInfo) -> Self:
        return cls(info.fingerprint, info.config.backbone, info.config.correlation)

    @property
    def family(self) -> tuple[str, str]:
        """Equal for tasks that differ only in their training examples."""
        return self.fingerprint, self.backbone


def by_validation_groups(
    rows: Iterable[T], seeds_of: Callable[[T], Iterable[TrialInfo]]
) -> list[list[T]]:
    """The sets that were validated on the same groups. The true groups lead, if rows share them.

    A source infers groups anew for each seed, so only the seeds that rows share must agree.
    """
    pools: list[tuple[dict[int | None, str | None], list[T]]] = []
    for row in rows:
        own: dict[int | None, str | None] = {}
        for info in seeds_of(row):
            own[None] = info.config.source or info.validation_groups
            own[info.seed] = info.validation_groups
        fitting = (pool for pool in pools if all(pool[0].get(k, v) == v for k, v in own.items()))
        if pool := next(fitting, None):
            pool[0].update(own)
            pool[1].append(row)
        else:
            pools.append((own, [row]))
    pools.sort(key=lambda pool: (len(pool[1]) < 2, bool(pool[0][None])))
    return [members for _, members in pools]
