"""The rows' metrics on resamples of their splits, from the recorded predictions."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from shortcutbench.errors import InputError
from shortcutbench.evaluate.bootstrap import Floats, Outputs, resample_metrics
from shortcutbench.report.columns import Metric
from shortcutbench.report.facts import by_seed, split_of
from shortcutbench.report.rows import Row
from shortcutbench.store.predictions import Predictions, read_predictions

TRIALS_AT_ONCE = 100
TOLERANCE = 1e-5

logger = logging.getLogger(__name__)


class Samples:
    def __init__(self, cells: Iterable[tuple[Row, Metric]]) -> None:
        self._found: dict[tuple[int, str], dict[str, Floats]] = {}
        self._complaints: set[str] = set()
        batches: dict[tuple[str, str], dict[int, Row]] = defaultdict(dict)
        names = set()
        for row, metric in cells:
            if by_seed(row, metric):
                batches[row.info.identity["data"], split_of(row, metric)][id(row)] = row
                names.add(metric.name)
        for (_, split), by_id in batches.items():
            rows = [*by_id.values()]
            sizes = train_sizes(rows) if "train_weighted_acc" in names else {}
            at_once = max(1, TRIALS_AT_ONCE // max(len(row.chosen) for row in rows))
            for first in range(0, len(rows), at_once):
                self._resample(rows[first : first + at_once], split, sizes, names)

    def of(self, row: Row, metric: Metric) -> Floats | None:
        """In the table's units, with shape (1 + resamples, seeds), if the records allow it."""
        sample = self._found.get((id(row), split_of(row, metric)), {}).get(metric.name)
        recorded = np.array([*by_seed(row, metric).values()]) / metric.scale
        if sample is None or sample[0].shape != recorded.shape or np.isnan(sample).any():
            return None
        if not np.allclose(sample[0], recorded, rtol=0, atol=TOLERANCE):
            key = row.info.key
            self._warn(f"the predictions in trial {key}'s row do not give its {metric.name}.")
            return None
        return sample * metric.scale

    def _resample(
        self, rows: list[Row], split: str, sizes: dict[str, float], names: set[str]
    ) -> None:
        examples: Predictions | None = None
        models: list[Outputs] = []
        spans = {}
        for row in rows:
            try:
                own = _read(row, split)
                examples = examples or own[0]
                if not all(np.array_equal(p.labels, examples.labels) for p in own):
                    raise InputError(f"trial {row.info.key}'s row has other labels than the rest.")
            except InputError as error:
                self._warn(str(error))
                continue
            spans[id(row)] = slice(len(models), len(models) + len(own))
            models += [Outputs(p.predictions, p.scored, p.logits) for p in own]
        if examples and models:
            groups = rows[0].info.groups
            found = resample_metrics(examples.labels, examples.groups, models, groups, sizes, names)
            for row_id, span in spans.items():
                self._found[row_id, split] = {name: part[:, span] for name, part in found.items()}

    def _warn(self, problem: str) -> None:
        if problem not in self._complaints:
            self._complaints.add(problem)
            logger.warning("%s Its row gets no interval.", problem)


def _read(row: Row, split: str) -> list[Predictions]:
    return [
        read_predictions(trial.record, row.selections[seed].step, split)
        for trial in row.chosen
        if trial.record and (seed := trial.info.config["seed"]) in row.selections
    ]


def train_sizes(rows: Sequence[Row]) -> dict[str, float]:
    """The groups' sizes or shares in training, for rows on the same data. Empty if unknown."""
    for row in rows:
        if row.info.group_sizes:
            return {**row.info.group_sizes["train"]}
    # Records without the sizes still fix the shares: each weighted accuracy is an equation in them.
    groups = rows[0].info.groups
    results = [trial.result for row in rows for draw in row.draws for trial in draw if trial.result]
    equations = [[1.0] * (len(groups) + 1)]
    for metrics in (chosen.metrics for result in results for chosen in result.selections.values()):
        for split in rows[0].info.splits:
            names = [*(f"group_acc.{group}" for group in groups), "train_weighted_acc"]
            values = [value for n in names if (value := metrics.get(f"{split}.{n}")) is not None]
            equations += [values] if len(values) == len(names) else []
    system = np.array(equations)
    shares, _, rank, _ = np.linalg.lstsq(system[:, :-1], system[:, -1], rcond=1e-9)
    return dict(zip(groups, shares.round(9).tolist(), strict=True)) if rank == len(groups) else {}
