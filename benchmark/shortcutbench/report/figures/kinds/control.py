"""Whether a controlling vector `c` makes the group losses proportional to 1/c."""

from collections.abc import Iterator, Sequence
from functools import partial

from matplotlib.figure import Figure

from shortcutbench.report.figures.figure_group import CaptionedFigure, FigureGroup
from shortcutbench.report.figures.marks import GUIDE, POINT_KEY, draw_point, say_if_empty
from shortcutbench.report.figures.series import C, Evaluation, Series
from shortcutbench.report.figures.style import add_legend, panels, point_style


def losses_against_c(figure_group: FigureGroup) -> Iterator[CaptionedFigure]:
    logged = figure_group.logged
    for family in figure_group.families(C):
        groups = [g for g in family[0].row.info.seen_groups if f"train.group_weight.{g}" in logged]
        if controlled := [series for series in family if series.has_c_for(groups)]:
            shown, note = figure_group.hardest(groups)
            caption = (
                f"A point for each group in each of: {'; '.join(s.legend for s in controlled)}. On "
                "the line, the group losses are proportional to 1/c. Training losses are means "
                "since the evaluation before the last, and validation losses are at the last "
                f"step. {POINT_KEY}{note}"
            )
            draw = partial(_figure, controlled, groups, shown)
            yield CaptionedFigure("loss_against_c", "Group losses against 1/c", caption, draw)


def _figure(controlled: Sequence[Series], groups: Sequence[str], shown: Sequence[str]) -> Figure:
    """The shares are of all `groups`, though only some may be `shown`."""
    styles = {g: point_style(1 + i) | {"markerfacecolor": "none"} for i, g in enumerate(shown)}
    figure, axes = panels(2, 2, 2.7, sharex=True, sharey=True)
    for panel, split in zip(axes, ("train", "val"), strict=True):
        for series in controlled:
            asked = _shares([1 / entry for entry in series.settings[C]])
            ends = [history[-1] for history in series.histories.values() if history]
            found = [shares for last in ends if (shares := _found(last, split, groups))]
            for group, style in styles.items():
                index = groups.index(group)
                draw_point(panel, [asked[index]], [shares[index] for shares in found], **style)
        say_if_empty(panel, "not logged")
        panel.axline((0, 0), slope=1, zorder=1, **GUIDE)
        panel.set_xlabel("Group's share of 1/c (%)")
    axes[0].set(title="Training", ylabel="Group's share of the loss (%)")
    axes[0].set(xlim=(0, None), ylim=(0, None))
    axes[1].set_title("Validation")
    add_legend(figure, [*styles.items(), ("loss ∝ 1/c", GUIDE)])
    return figure


def _found(last: Evaluation, split: str, groups: Sequence[str]) -> list[float]:
    losses = [last.get(f"{split}.group_loss.{group}") for group in groups]
    known = [loss for loss in losses if loss is not None]
    return _shares(known) if len(known) == len(groups) and any(known) else []


def _shares(values: Sequence[float]) -> list[float]:
    total = sum(values)
    return [100 * value / total for value in values]
