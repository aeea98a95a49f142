"""The model card: an export's README.md."""

from collections.abc import Iterator, Sequence

from shortcutbench.analysis.verdict import Verdict
from shortcutbench.export.bundle import Bundle, Variant
from shortcutbench.export.threshold import Threshold
from shortcutbench.inputs.types import INPUT_TYPES
from shortcutbench.markup import escape_markdown, markdown_table
from shortcutbench.plugins.catalogue import as_yaml
from shortcutbench.records.flat import show

SUMMARIES = ("worst_group_acc", "train_weighted_acc", "mean_group_acc", "acc")
USE = """\
```python
import shortcutbench

model = shortcutbench.load("THIS_FOLDER")
model.predict([{example}])
```"""
LIMITS = (
    "The validation figures are optimistic, because they chose this model. The test figures chose "
    "nothing. Each is from one training run, and those of small groups are rough. They say nothing "
    "of groups that the data does not name."
)


def model_card(bundle: Bundle, terms: str, usage: Sequence[str], verdict: Verdict | None) -> str:
    """`usage` is the format's own paragraphs, on how to load the model."""
    return "\n\n".join([*_blocks(bundle, terms, usage), *_verdict(bundle, verdict)]) + "\n"


def bundle_usage(bundle: Bundle) -> list[str]:
    _, example = INPUT_TYPES[bundle.data.modality].describe(bundle.inputs)
    elsewhere = [] if bundle.backbone.architecture else ["The backbone is not in this folder."]
    return [*elsewhere, USE.format(example=example)]


def _blocks(bundle: Bundle, terms: str, usage: Sequence[str]) -> Iterator[str]:
    first, backbone = bundle.variants[0], bundle.backbone
    reads, _ = INPUT_TYPES[bundle.data.modality].describe(bundle.inputs)
    yield f"# {escape_markdown(bundle.name)}"
    metadata = {
        "Classes": ", ".join(bundle.data.classes),
        "Input": reads,
        "Backbone": as_yaml(backbone.architecture)
        if backbone.architecture
        else f"{backbone.pinned or backbone.name}, revision {backbone.revision}",
        "Data": f"{first.config.dataset}, fingerprint {bundle.data.fingerprint}",
        "Terms of the data": terms,
        "Chosen as": bundle.chosen,
        "Exported with": ", ".join(f"{name} {number}" for name, number in bundle.versions.items()),
    }
    yield "\n".join(
        f"- **{name}:** {escape_markdown(text)}" for name, text in metadata.items() if text
    )
    if not backbone.architecture:
        yield "The backbone's own licence applies."
    yield from usage
    yield LIMITS
    for variant in bundle.variants:
        title = f"{variant.name} (default)" if variant is first else variant.name
        yield f"## {escape_markdown(title) if bundle.variants[1:] else 'Results'}"
        if variant.threshold:
            yield from _threshold(variant.threshold)
        yield _metrics(bundle, variant)
        if source := variant.config.source:
            yield escape_markdown(
                f"The group figures under val rest on the groups that {source} inferred."
            )
        yield from (f"**Warning:** {escape_markdown(warning)}" for warning in variant.warnings)
        settings = ", ".join(f"{k}={show(v)}" for k, v in variant.config.flat.items())
        yield escape_markdown(f"Step {variant.step} of trial {variant.trial}: {settings}.")


def _verdict(bundle: Bundle, verdict: Verdict | None) -> Iterator[str]:
    if verdict:
        is_fix = bundle.variants[0].trial == verdict.fix.record.info.key
        yield "## The original and the fix"
        yield f"This export is the {'fix' if is_fix else 'original'}."
        if bundle.variants[0].threshold:
            yield "This comparison is of both models without a threshold."
        yield verdict.markdown(with_test=True)


def _threshold(threshold: Threshold) -> Iterator[str]:
    yield "**Threshold:** " + escape_markdown(
        f"It predicts {threshold}. That class's logit includes an offset of "
        f"{threshold.offset:+.4f}, so the largest logit is the prediction. Subtract the offset "
        "before you turn logits into probabilities. The figures in this section are at the "
        "threshold."
    )
    rows = {"recall": {"Rate": "Recall"}, "fpr": {"Rate": "False-positive rate"}}
    for key, (value, low, high) in threshold.rates.items():
        split, _, rate = key.rpartition(".")
        rows[rate][split] = f"{value:.1%} ({low:.1%} to {high:.1%})"
    splits = dict.fromkeys((column for row in rows.values() for column in row), "undefined")
    yield markdown_table([splits | row for row in rows.values()])


def _metrics(bundle: Bundle, variant: Variant) -> str:
    sizes = bundle.data.group_sizes
    train = {} if bundle.data.evaluation_groups else sizes["train"]
    splits = [split for split in sizes if split != "train"]

    def cell(split: str, metric: str) -> str:
        value = variant.metrics.get(f"{split}.{metric}")
        count = variant.metrics.get(f"{split}.{metric.replace('group_acc.', 'group_size.', 1)}")
        if value is None:
            return "undefined"
        return f"{value:.1%}" if metric in SUMMARIES else f"{value:.1%} of {count:,}"

    rows = [
        {"Accuracy": group, "Training examples": f"{train[group]:,}" if group in train else ""}
        | {split: cell(split, f"group_acc.{group}") for split in splits}
        for group in bundle.data.evaluation_groups or train
    ]
    rows += [
        {"Accuracy": metric, "Training examples": ""} | {s: cell(s, metric) for s in splits}
        for metric in SUMMARIES
    ]
    return markdown_table(rows)
