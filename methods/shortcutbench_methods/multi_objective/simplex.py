"""Small linear programs over the probability simplex, in float64."""

from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from shortcutbench import fast_paths_on

MAX_WEIGHTS = 500
"""A dense program takes about a second at this size, and minutes at four times it."""
MAX_ENUMERATED_ON_CPU = 5
"""Up to this many weights, trying every vertex at once is faster than calling a solver."""
MAX_ENUMERATED_ON_GPU = 8
"""There a solver would also make the host wait for the device."""
TOLERANCE = 1e-9
TINY = torch.finfo(torch.float64).tiny


class Solution(NamedTuple):
    weights: Tensor
    fallbacks: Tensor
    """How many programs had no solution before these weights were found."""


def unit_scaled(values: Tensor) -> Tensor:
    """Solvers' tolerances are absolute, and would swallow a problem made of tiny gradients."""
    values = values.double()
    return values / values.abs().max().clamp(min=TINY)


def maximize(objective: Tensor, rows: Tensor, floors: Tensor, otherwise: Tensor) -> Solution:
    """The w on the simplex with `rows @ w >= floors[p]` that maximises `objective @ w`.

    It takes the first p that admits any w. If none does, the weights are `otherwise`.
    """
    most = MAX_ENUMERATED_ON_CPU if rows.is_cpu else MAX_ENUMERATED_ON_GPU
    solve = by_vertices if objective.numel() <= most and fast_paths_on() else by_highs
    weights, fallbacks = solve(objective, rows, floors, otherwise)
    return Solution(weights.relu(), fallbacks)


def by_vertices(objective: Tensor, rows: Tensor, floors: Tensor, otherwise: Tensor) -> Solution:
    """Try them all. No shape or branch depends on a value, so the host never waits."""
    programs, size = floors.shape[0], objective.shape[0]
    frame = _frame(size, rows.shape[0], programs, rows.device)
    # The time goes into calling torch, not into arithmetic, and this mode shortens each call.
    with torch.inference_mode():
        # Each row is an inequality: its coefficients, and then its floor in each program.
        table = torch.cat([frame.simplex, torch.cat([rows, floors.T], dim=1)])
        tight = table.view(-1).index_select(0, frame.tight).view(-1, size + programs, size).mT
        solved = torch.linalg.solve_ex(*tight.split_with_sizes([size, programs], 2)).result
        vertices = solved.mT.reshape(-1, size)
        # A singular system gives NaN or an arbitrary point, which this same check judges.
        slack = table @ torch.cat([vertices, frame.minus_program], dim=1).T
        ranks = frame.programs.where(slack.amin(0) >= frame.least_slack, frame.no_program)
        first = ranks.min()
        best = (vertices @ objective).where(ranks == first, frame.no_score).argmax(0, keepdim=True)
        weights = vertices.index_select(0, best).view(-1).where(first < frame.no_program, otherwise)
    return Solution(weights, first)


def by_highs(objective: Tensor, rows: Tensor, floors: Tensor, otherwise: Tensor) -> Solution:
    from scipy.optimize import linprog

    weights, fallbacks = otherwise, 0
    for program_floors in floors.cpu().numpy():
        result = linprog(
            -unit_scaled(objective).cpu().numpy(),
            A_ub=-rows.cpu().numpy(),
            b_ub=-program_floors,
            A_eq=[[1.0] * len(objective)],
            b_eq=[1.0],
            options={"primal_feasibility_tolerance": TOLERANCE},
        )
        if result.success:
            weights = torch.from_numpy(result.x).to(rows.device)
            break
        fallbacks += 1
    return Solution(weights, torch.tensor(fallbacks, device=rows.device))


class _Frame(NamedTuple):
    """All that programs of one shape have in common, kept on their device."""

    simplex: Tensor
    """The inequalities sum(w) >= 1, sum(w) <= 1 and w >= 0."""
    tight: Tensor
    """For each vertex, the inequalities that it meets exactly: the first, and K - 1 others.
    These are their entries' places in the flat table, column by column, as LAPACK takes them."""
    programs: Tensor
    """Each vertex is found once for each program. These are their numbers."""
    minus_program: Tensor
    """The same as rows with a single -1, which subtract that program's floors."""
    no_program: Tensor
    no_score: Tensor
    least_slack: Tensor


@cache
def _frame(size: int, constraints: int, programs: int, device: torch.device) -> _Frame:
    ones = np.ones(size + programs)
    simplex = np.vstack([ones, -ones, np.eye(size, size + programs)])
    others = combinations(range(2, len(simplex) + constraints), size - 1)
    tight = np.array([(0, *chosen) for chosen in others])
    numbers = np.tile(np.arange(programs), len(tight))
    minus = -np.eye(programs)[numbers]
    places = tight[:, None] * len(ones) + np.arange(len(ones))[:, None]
    parts = (simplex, places.ravel(), numbers, minus, programs, -np.inf, -TOLERANCE)
    return _Frame(*(torch.tensor(np.array(part), device=device) for part in parts))
