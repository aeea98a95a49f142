"""CPT's linear program for four groups, beside `scipy.optimize.linprog` on the same problems."""

from typing import Any

import numpy as np
import torch
from measure import interleaved, report
from peers import program, solve

from shortcutbench_methods.multi_objective.simplex import maximize

GROUPS, PROBLEMS, ROUNDS = 4, 200, 7


def main() -> None:
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    gradients = rng.normal(size=(PROBLEMS, GROUPS, GROUPS + 2))
    programs = [program(rows @ rows.T, rng.uniform(0.2, 3, GROUPS)) for rows in gradients]
    uniform = torch.full((GROUPS,), 1 / GROUPS, dtype=torch.float64)
    tensors = [[*map(torch.from_numpy, parts), uniform] for parts in programs]

    def ours() -> list[Any]:
        return [maximize(*parts).weights for parts in tensors]

    def scipys() -> list[Any]:
        return [solve(*parts) for parts in programs]

    gaps = (np.array(ours()) - scipys()) * [objective for objective, _, _ in programs]
    gap = np.abs(gaps.sum(axis=1)).max()
    assert gap < 1e-7, f"the optima differ by {gap}"
    own, theirs = interleaved({"ours": ours, "scipy": scipys}, ROUNDS, warm_up=0).values()
    each = [f"{1000 * timing.median / PROBLEMS:.2f} ms" for timing in (own, theirs)]
    detail = f"{'; '.join(each)}. {PROBLEMS} optima agree within {gap:.0e}"
    report("CPT's linear program, K = 4: faster than `linprog`", theirs / own, detail, at_least=10)


if __name__ == "__main__":
    main()
