"""Small linear programs over the probability simplex, in float64."""

from functools import cache
from itertools import combinations

import torch
from scipy.optimize import linprog
from torch import Tensor

MOST_ENUMERATED = 5
"""Up to this many weights, trying every vertex at once is faster than calling a solver."""
TOLERANCE = 1e-9


def unit_scaled(values: Tensor) -> Tensor:
    """Solvers' tolerances are absolute, and would swallow a problem made of tiny gradients."""
    values = values.double()
    return values / values.abs().max().clamp(min=torch.finfo(values.dtype).tiny)


def maximize(objective: Tensor, rows: Tensor, floors: Tensor) -> Tensor | None:
    """The w on the simplex with `rows @ w >= floors` that maximises `objective @ w`, if any."""
    solve = by_vertices if len(objective) <= MOST_ENUMERATED else by_highs
    weights = solve(unit_scaled(objective), rows, floors)
    if weights is None:
        return None
    weights = weights.clamp(min=0)
    return weights / weights.sum()


def by_vertices(objective: Tensor, rows: Tensor, floors: Tensor) -> Tensor | None:
    """A vertex has sum(w) = 1 and meets K - 1 of the inequalities, w >= 0 included, exactly."""
    size = len(objective)
    identity = torch.eye(size, dtype=rows.dtype, device=rows.device)
    rows = torch.cat([rows.new_ones(1, size), identity, rows])
    floors = torch.cat([floors.new_ones(1), floors.new_zeros(size), floors])
    tight = _tight_sets(len(rows), size, rows.device)
    vertices = torch.linalg.solve_ex(rows[tight], floors[tight]).result
    # A singular system gives NaN or an arbitrary point, which these same checks judge.
    slack = vertices @ rows.T - floors
    feasible = (slack >= -TOLERANCE).all(dim=1) & (slack[:, 0] <= TOLERANCE)
    if not feasible.any():
        return None
    return vertices[(vertices @ objective).where(feasible, -torch.inf).argmax()]


def by_highs(objective: Tensor, rows: Tensor, floors: Tensor) -> Tensor | None:
    result = linprog(
        -objective.cpu().numpy(),
        A_ub=-rows.cpu().numpy(),
        b_ub=-floors.cpu().numpy(),
        A_eq=[[1.0] * len(objective)],
        b_eq=[1.0],
        options={"primal_feasibility_tolerance": TOLERANCE},
    )
    return torch.from_numpy(result.x).to(objective.device) if result.success else None


@cache
def _tight_sets(constraints: int, size: int, device: torch.device) -> Tensor:
    others = combinations(range(1, constraints), size - 1)
    return torch.tensor([(0, *chosen) for chosen in others], device=device)
