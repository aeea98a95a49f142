"""The cross-validated path of `logistic` against scikit-learn's, and a head on a million rows.

The paths need Waterbirds and Adult in BENCH_DATA.
"""

import os
import resource
import time
from functools import partial
from typing import Any

import numpy as np
import torch
from measure import duration, interleaved, report, report_unmeasured
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits
from torch import Tensor
from workloads import planned, scratch

from shortcutbench import FolderDataset, fit_head, group_shares, solve_linear
from shortcutbench.files import cache_folder
from shortcutbench.linear.heads import FOLDS, example_weights, penalty_path
from shortcutbench.linear.regression import cross_entropy, head_logits
from shortcutbench_datasets.adult import Adult
from shortcutbench_datasets.waterbirds import Waterbirds

RESNET = {"backbone": "timm:resnet18.a1_in1k", "image_size": 160}
ROWS, WIDTH = 1_000_000, 128
TOLERANCES = (1e-4, 3e-5, 1e-5, 3e-6, 1e-6)
"""scikit-learn's, from its default on."""
SAME_OBJECTIVE = 1e-4
"""No fit of either side may lie further above the other's than this share."""


def warm_started(
    features: Tensor, labels: Tensor, weights: Tensor, path: list[float], tolerance: float
) -> Tensor:
    """What `solve_linear` returns for two classes, from scikit-learn's L-BFGS."""
    heads = []
    for own in weights:
        fit = LogisticRegression(warm_start=True, max_iter=10_000, tol=tolerance)
        rows = [part[own > 0].numpy() for part in (features, labels, own)]
        for penalty in path:
            fit.set_params(C=1 / penalty).fit(*rows)
            heads.append(np.outer([-0.5, 0.5], np.append(fit.coef_, fit.intercept_)))
    return torch.tensor(np.array(heads)).unflatten(0, (len(weights), len(path)))


def objectives(
    heads: Tensor, features: Tensor, labels: Tensor, weights: Tensor, path: list[float]
) -> Tensor:
    rows = heads.double().diff(dim=2)
    losses, _ = cross_entropy(head_logits(rows, features.double()).flatten(0, 1), labels)
    fit = (losses.unflatten(0, heads.shape[:2]) * weights[:, None]).sum(2)
    return fit + torch.tensor(path) * rows[..., :-1].square().sum((2, 3)) / 2


def time_a_path(title: str, dataset: FolderDataset, model: dict[str, Any]) -> None:
    what = f"`logistic`'s 45 fits on {title}: faster than scikit-learn at the same objective"
    if not dataset.folder.is_dir():
        report_unmeasured(what, f"It needs {title}: run `bench data get {dataset.name}`")
        return
    trial = planned(dataset=dataset.name, model=model, method="logistic")
    train = trial.dataset.load().splits["train"]
    arrays = (trial.inputs.open("train"), train.labels, train.groups)
    features, labels, groups = (torch.tensor(np.array(own)) for own in arrays)
    weights = example_weights(groups, group_shares(groups, 1)).float()
    folds = weights * (torch.arange(len(labels)) % FOLDS != torch.arange(FOLDS)[:, None])
    folds, path = folds / folds.sum(1, keepdim=True), penalty_path(features, weights)
    problem = (features, labels, folds, path)
    solve = partial(solve_linear, features, labels, 2, folds, path)
    reached, gaps = objectives(solve(), *problem), []
    for tolerance in TOLERANCES:
        gaps.append(objectives(warm_started(*problem, tolerance), *problem) / reached - 1)
        if gaps[-1].max() < SAME_OBJECTIVE:
            break
    if gaps[-1].min() < -SAME_OBJECTIVE:
        report_unmeasured(what, "Our fits did not reach scikit-learn's objective")
        return
    contenders = {
        "ours": solve,
        "same": partial(warm_started, *problem, tolerance),
        "default": partial(warm_started, *problem, TOLERANCES[0]),
    }
    ours, same, default = interleaved(contenders, rounds=3, warm_up=0).values()
    detail = f"{ours}; {same}, with `tol` at {tolerance:.0e}. Its default takes "
    detail += (
        f"{default / ours:.1f} times our time, and ends up to {100 * gaps[0].max():.2f}% higher"
    )
    report(what, same / ours, detail, at_least=3)


def measure_a_million_rows() -> None:
    """It comes first, since a process's peak memory never falls."""
    torch.manual_seed(0)
    labels = torch.randint(2, (ROWS,))
    attributes = labels ^ (torch.rand(ROWS) < 0.05)
    features, groups = torch.randn(ROWS, WIDTH), 2 * labels + attributes
    features[:, 0] += 2 * labels
    features[:, 1] += 4 * attributes
    before, started = _peak_mebibytes(), time.process_time()
    fit_head(features, labels, 2, groups, group_shares(groups, 1), np.random.default_rng(0))
    detail = f"{duration(time.process_time() - started)}, with cross-validation. "
    detail += f"The features take {features.nbytes / 2**20:.0f} MiB"
    what = f"A head on a million rows of {WIDTH} features: memory beyond them"
    report(what, _peak_mebibytes() - before, detail, unit=" MiB")


def _peak_mebibytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if os.uname().sysname == "Darwin" else 2**10)


def main() -> None:
    cache = str(cache_folder())
    with scratch(), threadpool_limits(1):
        os.environ["BENCH_CACHE"] = cache  # The features take minutes, and are not what is timed.
        measure_a_million_rows()
        time_a_path("Waterbirds", Waterbirds(), RESNET)
        time_a_path("Adult", Adult(), {"backbone": "identity"})


if __name__ == "__main__":
    main()
