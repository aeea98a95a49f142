"""How often an audit reports a shortcut where there is none, and how well its intervals cover."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from shortcutbench import audit_model

SEEDS, ROWS, COLUMNS = range(20), 3000, 8
MODELS: dict[str, Callable[[], Any]] = {
    "linear": LogisticRegression,
    "MLP": partial(MLPClassifier, (32,), max_iter=40, learning_rate_init=0.01, random_state=0),
    "boosted trees": partial(HistGradientBoostingClassifier, random_state=0),
}
MEANS = {
    "one column tells two classes": np.outer([-1.28, 1.28], np.eye(COLUMNS)[0]),
    "all columns tell two classes a little": np.outer([-0.25, 0.25], np.ones(COLUMNS)),
    "three classes in a line": np.outer([-2, 0, 2], np.eye(COLUMNS)[0]),
}


def gaussians(means: Any, random: np.random.Generator) -> pd.DataFrame:
    labels = random.integers(len(means), size=ROWS)
    points = means[labels] + random.normal(size=(ROWS, COLUMNS))
    return pd.DataFrame(points).add_prefix("x").assign(label=labels)


def false_alarms(means: Any) -> dict[str, int]:
    alarms = dict.fromkeys([*MODELS, "shuffled errors"], 0)
    for seed in SEEDS:
        random = np.random.default_rng(seed)
        train, new = gaussians(means, random), gaussians(means, random)
        answers = {
            name: model().fit(train.filter(like="x"), train.label).predict(new.filter(like="x"))
            for name, model in MODELS.items()
        }
        by_class = pd.Series(answers["linear"]).groupby(new.label)
        answers["shuffled errors"] = by_class.transform(random.permutation)
        for name, own in answers.items():
            audit = audit_model(lambda _, own=own: own, new)  # type: ignore[misc]
            alarms[name] += bool(audit.slices) or audit.conclusion == "shortcut"
    return alarms


def with_patients(draws: int = 200, patients: int = 100, photos: int = 10) -> None:
    """Each has a site, a class and an accuracy of their own. No site is worse than another."""
    for together in (None, "patient"):
        covered = alarms = 0
        for seed in range(draws):
            random = np.random.default_rng(seed)
            people = {"label": random.integers(2, size=patients), "patient": range(patients)}
            people |= {"site": random.choice([*"abcd"], patients)}
            people |= {"acc": random.beta(0.8, 0.2, patients)}
            frame = pd.DataFrame(people).loc[np.repeat(range(patients), photos)]
            answers = frame.label ^ (random.random(len(frame)) > frame.acc)
            predict = partial(lambda own, _: own, answers)
            audit = audit_model(predict, frame, features="site", keep_together=together)
            covered += audit.acc_interval[0] <= 0.8 <= audit.acc_interval[1]
            alarms += bool(audit.slices)
        print(f"keep_together={together}: {covered / draws:.1%} cover, {alarms / draws:.1%} alarms")


def main() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name, means in MEANS.items():
        print(f"{name}: of {len(SEEDS)} seeds, a slice in {false_alarms(means)}", flush=True)
    with_patients()


if __name__ == "__main__":
    main()
