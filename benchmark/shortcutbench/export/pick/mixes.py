"""A model with a logit for each group has a rule for every mix, which no trial had to store."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from shortcutbench.evaluate.metrics import Metrics, compute_metrics
from shortcutbench.export.pick.candidates import Alternative, Candidate, Mixed
from shortcutbench.records.formats import Selection
from shortcutbench.records.predictions import read_predictions

EVEN_SHARES = (0.0, 0.25, 0.5, 0.75)
"""Rules between the mix and equal weights give up some of its average for the worst group."""


def rules_for_mix(
    alternatives: Sequence[Alternative], shares: Mapping[str, float]
) -> list[Alternative]:
    """The variants of one run share their logits, so each of its kept steps counts once."""
    found = {}
    for own in alternatives:
        infos = [model.record.info for model in own.models]
        if infos[0].variant_of and not infos[0].evaluation_groups:
            runs = (*(info.identity.run_key for info in infos),)
            found[runs, *(model.selection.step for model in own.models)] = own
    return [
        replace(own, row=(own.row, n), models=[*models])
        for own in found.values()
        for n, models in enumerate(zip(*(_rules(m, shares) for m in own.models), strict=False))
    ]


def _rules(candidate: Candidate, shares: Mapping[str, float]) -> Iterator[Candidate]:
    info, result, step = candidate.record.info, candidate.result, candidate.selection.step
    stored = {s: read_predictions(candidate.record, step, s) for s in info.splits if s != "train"}
    if stored["val"].evidence is None or not candidate.weights_file.exists():
        return
    import torch
    from safetensors import safe_open

    from shortcutbench.models.heads import mixed_logits

    with safe_open(candidate.weights_file, "pt") as weights:
        classes = weights.get_tensor("head.classes")
    sizes = result.seen_group_sizes or info.group_sizes["train"]
    asked = np.array([shares.get(group, 0) for group, size in sizes.items() if size])
    for even in EVEN_SHARES if asked.any() else ():
        mix = torch.tensor((1 - even) * asked / asked.sum() + even / len(asked)).float()
        metrics: Metrics = {}
        logits = {}
        for split, own in stored.items():
            # The record does not say how a split with coarser classes merges the model's.
            if own.logits is not None and np.array_equal(own.logits.argmax(1), own.predictions):
                found = mixed_logits(torch.tensor(own.evidence), mix, classes, len(info.classes))
                logits[split] = found.numpy()
                mixed = replace(own, logits=logits[split], predictions=logits[split].argmax(1))
                scores = compute_metrics(mixed.for_metrics(info, result))
                metrics |= {f"{split}.{name}": value for name, value in scores.items()}
        selection = Selection(step=step, score=0, metrics=metrics)
        listed = ", ".join(f"{weight:.3g}" for weight in mix.tolist())
        yield replace(
            candidate,
            name=f"{candidate.name}, remixed to [{listed}]",
            result=result.model_copy(update={"selections": {candidate.rule: selection}}),
            mixed=Mixed(mix.tolist(), logits),
        )
