"""What a report says first: the row that validation chose, and how it compares with others."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from shortcutbench.analysis.access import describe_access
from shortcutbench.analysis.columns import MetricColumn
from shortcutbench.analysis.original import Original
from shortcutbench.analysis.ranking import AVERAGES, Rank
from shortcutbench.errors import InputError
from shortcutbench.evaluate.intervals import Interval
from shortcutbench.evaluate.selection import column_of, split_of
from shortcutbench.records.naming.labels import assignments, distinguishing
from shortcutbench.report.figures.figure_group import FigureGroup
from shortcutbench.report.figures.series import Series
from shortcutbench.report.tables.cells import Table
from shortcutbench.report.tables.notes import row_warnings
from shortcutbench.report.tables.uncertainty import ONE_SEED, Uncertainty
from shortcutbench.report.tables.verdict import verdict_tables

MAX_DATA_WARNINGS = 2
KEPT = "the original model, since no fix is clearly better."
NO_VERDICT = "The records do not allow a comparison with the original model."

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Finding:
    subject: str
    chosen: Series | None
    """None for rows that validation cannot compare with any other."""
    sentences: list[str]
    """The first goes on from the chosen row's name."""
    warnings: list[str]
    verdict: str = ""
    tables: list[Table] = field(default_factory=list)
    """Those of the verdict."""


def findings(figure_group: FigureGroup, original: Original | None) -> Iterator[Finding]:
    """One for each set of training data and of validation groups."""
    settings = [rows[0].settings.items() for rows in figure_group.tasks]
    data = [{k: v for k, v in own if k.startswith("dataset.correlation.")} for own in settings]
    for rows, own in zip(figure_group.tasks, distinguishing(data), strict=True):
        subject = ", ".join([figure_group.title, *assignments(own)])
        fixes = [series for series in rows if not (original and series.row.info in original)]
        rankings = figure_group.rankings(fixes or rows)
        judged = partial(_judged, figure_group, original if fixes else None, rows)
        if len(rankings) == 1:
            yield judged(rankings[0], subject)
            continue
        for ranking in (ranking for ranking in rankings if ranking[1:]):
            yield judged(ranking, f"{subject}, {_validated_on(ranking[0])}")
        if alone := "; ".join(only.label for only, *rivals in rankings if not rivals):
            problem = f"Validation cannot rank these rows, as each has its own groups: {alone}."
            yield Finding(subject, None, [problem], [])


def _validated_on(series: Series) -> str:
    info = series.row.info
    if info.inferred_groups:
        return f"on the groups of {series.row.settings['groups']}"
    share = info.known_shares.get("val")
    return f"on {100 * share:.3g}% of the validation groups" if share else "on the true groups"


def _judged(
    figure_group: FigureGroup,
    original: Original | None,
    rows: Sequence[Series],
    ranking: Sequence[Series],
    subject: str,
) -> Finding:
    """`ranking` has the fixes among `rows`, of which the best must clearly beat the original."""
    if not original:
        return _finding(figure_group, ranking, subject)

    def rank(series: Series) -> Rank:
        return series.row.rank(figure_group.layout.summary)

    originals = sorted((s for s in rows if s.row.info in original), key=rank, reverse=True)
    best, *beaten = ranking
    against = original.model_of(originals[0].row) if originals else None
    unjudged = [best, *sorted([*beaten, *originals], key=rank, reverse=True)]
    try:
        verdict = original.judge(original.model_of(best.row), figure_group.rule, against)
        tables = verdict_tables(verdict) if verdict else []
    except InputError as error:
        logger.warning("%s", error)
        return replace(_finding(figure_group, unjudged, subject), verdict=NO_VERDICT)
    if not verdict:
        lacking = NO_VERDICT * original.unfinished(best.row.info)
        return replace(_finding(figure_group, unjudged, subject), verdict=lacking)
    # The verdict is on two models. Comparisons over seeds beside it could seem to contradict it.
    if verdict.is_better:
        found = _finding(figure_group, unjudged, subject)
        found = replace(found, sentences=found.sentences[:1])
    elif originals:
        found = _finding(figure_group, [originals[0], *ranking, *originals[1:]], subject)
        found = replace(found, sentences=[f", {KEPT}"])
    else:
        found = Finding(subject, None, [f"Validation chose {KEPT}"], [])
    return replace(found, verdict=str(verdict), tables=tables)


def _finding(figure_group: FigureGroup, ranking: Sequence[Series], subject: str) -> Finding:
    chosen, *beaten = ranking
    metric = MetricColumn.parse(figure_group.headline, figure_group.info.metrics)
    assert metric, "the headline metrics are known ones"
    baseline = figure_group.baseline_of(chosen)
    roles: dict[Series, list[str]] = {}
    for series, role in ((baseline, "the baseline"), (next(iter(beaten), None), "the runner-up")):
        if series and series is not chosen and series.row.by_seed(metric):
            roles.setdefault(series, []).append(role)
    compared = [series.row for series in (chosen, *roles) if series.row.by_seed(metric)]
    uncertainty = Uncertainty([(row, metric) for row in compared], figure_group.layout.summary)
    average = AVERAGES[figure_group.layout.summary]

    def score(series: Series) -> float:
        return average([*series.row.by_seed(metric).values()])

    among = f"among {1 + len(beaten)} rows" if beaten else "the only row"
    sentences = [f", {among}, by {_criterion(figure_group, chosen, beaten)}."]
    if baseline is chosen and beaten:
        sentences.append("That is the baseline itself.")
    if chosen.row in compared:
        bounds = uncertainty.bounds((chosen.row, metric))
        shown = f" [{', '.join(map(metric.show, bounds))}]" if bounds else ""
        phrase = figure_group.phrase(figure_group.headline)
        sentences.append(f"Its {phrase} is {metric.show(score(chosen))}%{shown}.")
        for other, own in roles.items():
            name, gap = f"{other.label} ({' and '.join(own)})", score(chosen) - score(other)
            lead = uncertainty.lead([(chosen.row, metric)], [(other.row, metric)], len(roles))
            sentences.append(_comparison(metric, name, gap, lead))
    if beaten and not baseline:
        sentences.append("No row is a baseline; --baseline names one.")
    return Finding(subject, chosen, sentences, [*_warnings(figure_group, metric, chosen, [*roles])])


def _criterion(figure_group: FigureGroup, chosen: Series, beaten: Sequence[Series]) -> str:
    name = column_of(figure_group.rule)
    criterion = figure_group.phrase(name)
    metric = MetricColumn.parse(name, chosen.row.info.metrics)
    values = [[*s.row.by_seed(metric).values()] for s in (chosen, *beaten[:1])] if metric else []
    if not (metric and all(values)):
        return criterion
    average, unit = AVERAGES[figure_group.layout.summary], "%" * metric.declared.in_percent
    own, *runner_up = (metric.show(average(scores)) + unit for scores in values)
    against = "".join(f", against {score} for the runner-up" for score in runner_up)
    return f"{criterion} ({own}{against})"


def _comparison(metric: MetricColumn, other: str, gap: float, lead: Interval | None) -> str:
    difference = f"{metric.show(gap, sign='+')} points"
    if not lead:
        return f"It differs from {other} by {difference}, for which the records give no interval."
    difference += f" [{metric.show(lead.low)}, {metric.show(lead.high)}]"
    if lead.low <= 0 <= lead.high:
        return f"It cannot be told from {other}: {difference}."
    verb = "beats" if (gap > 0) == metric.declared.higher_is_better else "loses to"
    return f"It {verb} {other}: {difference}."


def _warnings(
    figure_group: FigureGroup, metric: MetricColumn, chosen: Series, others: Sequence[Series]
) -> Iterator[str]:
    rows = [series.row for series in (chosen, *others)]
    if min(len(row.selections) for row in rows) == 1:
        yield ONE_SEED
    if metric.split in ("val", split_of(figure_group.rule)):
        yield "These scores are optimistic, because they come from the split that chose."
    for series in (chosen, *others):
        if warning := row_warnings(series.row, {metric: metric.title}):
            yield f"{series.label}: {warning}"
    labels = describe_access(chosen.row.info, chosen.row.rule)
    for other in (other for other in others if other.row.access < chosen.row.access):
        yield (
            f"It read more group labels than {other.label}: “{labels}” against "
            f"“{describe_access(other.row.info, other.row.rule)}”."
        )
    if len({row.info.trains_on_validation for row in rows}) > 1:
        yield (
            "A row that trained on half of the validation split was scored on the other half. "
            "Scores on fewer examples are noisier, and so win more often by chance."
        )
    if lacking := sum(not series.is_complete for series in figure_group.series):
        yield f"{lacking} of the {len(figure_group.series)} rows lack seeds, and rank last."
    warnings = chosen.row.info.warnings
    yield from (f"The data: {warning}" for warning in warnings[:MAX_DATA_WARNINGS])
    if more := len(warnings[MAX_DATA_WARNINGS:]):
        yield f"The table's notes have {more} more warning{'s' * (more > 1)} about the data."
