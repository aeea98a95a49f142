"""What a row was given, and its values by seed."""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean

from shortcutbench.analysis.access import describe_access
from shortcutbench.analysis.rows import ResultRow
from shortcutbench.records.naming.labels import assignments

COSTS = ("seconds", "seconds_without_inputs", "peak_memory")
PACKED_COSTS = (
    "(packed): the trials trained together with others. Their seconds are their share of the "
    "pack's and their memory is the whole pack's, so neither compares with a trial's that ran "
    "alone. With BENCH_PLAIN=1, every trial runs alone."
)


def metadata_text(name: str, rows: Sequence[ResultRow], brief: bool) -> str:
    """For the rows that share a line: one text if they agree, and otherwise each one's."""
    text = _METADATA.get(name) or partial(_measure, name=name.removeprefix("measures."))
    texts = [*map(text, rows)]
    if name == "tuned" and brief:
        texts = [
            f"best of {len(row.configurations)}" if len(row.configurations) > 1 else ""
            for row in rows
        ]
    return joined(texts) + " (packed)" * shows_packed_cost(name, rows)


def shows_packed_cost(name: str, rows: Sequence[ResultRow]) -> bool:
    return name in COSTS and any(r.pack_size > 1 for row in rows for r in row.results)


def joined(texts: Sequence[str]) -> str:
    return " / ".join(text or "no" for text in texts) if len({*texts}) > 1 else "".join(texts[:1])


def _searched(row: ResultRow) -> str:
    chosen = ", ".join(assignments(row.searched))
    return f"{chosen} (best of {len(row.configurations)})" if len(row.configurations) > 1 else ""


def _measure(row: ResultRow, name: str) -> str:
    values = [result.measures[name] for result in row.results if name in result.measures]
    # Rounded first, or a sum that should be 0 would print as 6.17e-17.
    return f"{round(fmean(values), 15):.3g}" if values else "n/a"


def _seeds(row: ResultRow) -> str:
    finished, asked = len(row.selections), len(row.chosen)
    return str(asked) if finished == asked else f"{finished} of {asked}"


def common_seeds(rows: Sequence[ResultRow]) -> int | None:
    """The number of seeds, if every row has as many and has lost none."""
    counts = {count for row in rows for count in (len(row.chosen), len(row.selections))}
    return counts.pop() if len(counts) == 1 else None


def _mean_of(field: str, show: Callable[[float], str]) -> Callable[[ResultRow], str]:
    def text(row: ResultRow) -> str:
        values = [v for result in row.results if (v := getattr(result, field)) is not None]
        return show(fmean(values)) if values else "n/a"

    return text


def _share(share: float) -> str:
    return f"{share:.2%}" if share >= 1e-4 or not share else "<0.01%"


_METADATA: dict[str, Callable[[ResultRow], str]] = {
    "sampler": lambda row: row.config.sampler,
    "tuned": _searched,
    "group_labels": lambda row: describe_access(row.info, row.rule),
    "trains_once": lambda row: "no" if row.info.stages else "yes",
    "parameters": _mean_of("trainable_parameters", "{:,.0f}".format),
    "share": _mean_of("trainable_share", _share),
    "steps": _mean_of("steps", "{:,.0f}".format),
    "seconds": _mean_of("seconds", "{:,.1f}".format),
    "seconds_without_inputs": _mean_of("seconds_without_inputs", "{:,.1f}".format),
    "peak_memory": _mean_of("peak_memory", lambda size: f"{size / 1e6:,.0f} MB"),
    "seeds": _seeds,
}
