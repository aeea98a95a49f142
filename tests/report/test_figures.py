"""What each figure draws, read back from matplotlib's objects."""

from dataclasses import replace
from pathlib import Path

import matplotlib.style
import pytest
from hypothesis import given
from hypothesis import strategies as st

from invented import GROUPS, TEXT, row, write_sweep
from shortcutbench.analysis.rows import read_rows
from shortcutbench.evaluate.statistics import pareto_front
from shortcutbench.records.folder import SweepFolder
from shortcutbench.report.figures.figure_group import figure_groups_of
from shortcutbench.report.figures.gallery import KINDS
from shortcutbench.report.figures.kinds import bars, control, learning_curves, row_curves
from shortcutbench.report.figures.kinds.convergence import convergence_table
from shortcutbench.report.figures.kinds.front import endpoints, fronts
from shortcutbench.report.figures.kinds.heat_map import heat_maps
from shortcutbench.report.figures.kinds.parameters import accuracy_against_parameters
from shortcutbench.report.figures.style import SETTINGS

RESULTS = Path(__file__).parents[2] / "results"
UNBIASED = "train.subset_loss.unbiased"


def read_figure_groups(sweeps):
    return figure_groups_of(read_rows(sweeps))


@pytest.fixture(autouse=True)
def _style():
    with matplotlib.style.context(["default", SETTINGS]):
        yield


@pytest.fixture
def figure_group(tmp_path):
    def make(rows, **data):
        (only,) = read_figure_groups(
            [SweepFolder.open(write_sweep(tmp_path / "sweep", rows, **data))]
        )
        return only

    return make


def fixed(metric, *by_seed):
    """Logs in which each seed has one value throughout."""
    return {metric: {seed: [value] * 4 for seed, value in enumerate(by_seed)}}


def steered(*c, **more):
    return row({"name": "anything", "c": list(c)}, **more)


def paced(alpha, beta, tuning="lora", **more):
    return row({"name": "anything", "alpha": alpha, "beta": beta}, tuning, **more)


def legend(captioned):
    return [text.get_text() for text in captioned.draw().legends[0].texts]


def texts(panel):
    return [text.get_text() for text in panel.texts]


def only_line(table):
    (line,) = table.lines
    return {column.title: cell.text for column, cell in zip(table.columns, line.cells, strict=True)}


def points(panel):
    return [tuple(bars.lines[0].get_xydata()[0]) for bars in panel.containers]


@pytest.mark.parametrize(
    ("rows", "data", "kinds"),
    [
        (
            [row(), steered(1, 1, 1, 1, unlogged=("train.",))],
            {},
            "bars front group_accuracy group_loss",
        ),
        (
            [steered(1, 1, 1, 1, unlogged=("train.",)), steered(2, 1, 1, 2, unlogged=("train.",))],
            {},
            "bars front group_accuracy",
        ),
        ([row(unlogged=("train.", "test."))], TEXT, "bars challenge held_out"),
        (
            [row("erm", "full", parameters=10**6), paced(0.5, 1), paced(1, 1), paced(1, 2)],
            TEXT,
            "bars alpha_beta challenge parameters subsets held_out trajectory",
        ),
    ],
)
def test_the_records_choose_the_figures(figure_group, rows, data, kinds):
    found = figure_group(rows, **data)
    assert [captioned.kind for kind in KINDS for captioned in kind(found)] == kinds.split()


def test_bars_show_the_tables_numbers_and_every_seed():
    (found,) = read_figure_groups([SweepFolder.open(RESULTS / "waterbirds_vit_frozen")])
    (captioned,) = bars.bars(replace(found, series=found.series[:2]))
    worst = captioned.draw().axes[0]
    assert [label.get_text() for label in worst.get_yticklabels()] == ["erm", "balanced"]
    assert texts(worst)[:2] == ["71.5 ± 1.3", "88.0 ± 0.6"]
    assert worst.patches[0].get_width() == pytest.approx(71.5, abs=0.05)
    assert len(worst.lines[0].get_xdata()) == 3


def test_validation_picks_the_configuration_whatever_the_test_set_says(figure_group):
    configurations = [
        row(train={"lr": 1}, score=0.6, logs=fixed("test.worst_group_acc", 0.9, 0.9)),
        row(train={"lr": 2}, score=0.7, logs=fixed("test.worst_group_acc", 0.2, 0.4)),
    ]
    (captioned,) = bars.bars(figure_group([configurations]))
    assert texts(captioned.draw().axes[0]) == ["30.0 ± 14.1"]


def test_missing_trials_are_marked_and_not_drawn_as_zero(figure_group):
    rows = [row("a", fates={1: "diverged"}), row("b", fates={0: "failed", 1: "pending"})]
    (captioned,) = bars.bars(figure_group(rows))
    panel = captioned.draw().axes[0]
    labels = [label.get_text() for label in panel.get_yticklabels()]
    assert labels == ["a (1 of 2 seeds)", "b (0 of 2 seeds)"]
    assert [bool(bar.get_hatch()) for bar in panel.patches] == [True]
    assert texts(panel)[1] == "no result"


def test_validation_finds_the_front_across_methods_and_test_only_shows_it(figure_group):
    def scored(method, validation, test):
        logs = {}
        for split, (average, worst) in {"val": validation, "test": test}.items():
            logs |= fixed(f"{split}.train_weighted_acc", average)
            logs |= fixed(f"{split}.worst_group_acc", worst)
        return row(method, seeds=[0], logs=logs)

    rows = [
        scored("erm", (0.9, 0.2), (0.9, 0.1)),
        scored("lucky", (0.7, 0.6), (1.0, 1.0)),
        scored({"name": "mine", "c": [1, 2, 2, 1]}, (0.8, 0.7), (0.7, 0.6)),
    ]
    (captioned,) = fronts(figure_group(rows))
    validation, test = captioned.draw().axes
    assert points(test) == [(90, 10), (100, 100), (70, 60)]
    assert validation.lines[-1].get_xydata().tolist() == [[80, 70], [90, 20]]
    assert test.lines[-1].get_xydata().tolist() == [[70, 60], [90, 10]]
    hollow = [bars.lines[0].get_markerfacecolor() == "white" for bars in test.containers]
    assert hollow == [False, True, False]
    assert f"in order: {', '.join(GROUPS)}." in captioned.caption


def test_a_front_on_a_challenge_set_says_what_it_rests_on(figure_group):
    (captioned,) = endpoints(figure_group([paced(0.5, 1), paced(1, 1)], **TEXT))
    assert "Validation accuracy is optimistic" in captioned.caption
    assert "must not choose one" in captioned.caption


def test_of_many_rows_each_methods_best_are_named_and_come_first(figure_group):
    rows = [row({"name": "mine", "k": k}, seeds=[0], score=k / 40) for k in range(40)]
    found = figure_group([row(seeds=[0], score=0), *rows])
    best = ["erm", *(f"mine, k={k}" for k in range(21, 40))]
    (captioned,) = fronts(found)
    assert legend(captioned) == [*best, "other rows"]
    first, second = (
        [label.get_text() for label in captioned.draw().axes[0].get_yticklabels()]
        for captioned in bars.bars(found)
    )
    assert (first, second) == (best, [f"mine, k={k}" for k in range(21)])


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5))))
def test_the_front_holds_just_the_points_that_none_beats(cloud):
    beaten = {p for p in cloud for q in cloud if q != p and q[0] >= p[0] and q[1] >= p[1]}
    assert pareto_front(cloud, tuple) == sorted(set(cloud) - beaten, reverse=True)


def test_losses_proportional_to_one_over_c_lie_on_the_diagonal(figure_group):
    def obeying(*c):
        losses = {
            f"train.group_loss.{g}": {0: [9, 9, 9, 3 / k]} for g, k in zip(GROUPS, c, strict=True)
        }
        return steered(*c, seeds=[0], logs=losses)

    (captioned,) = control.losses_against_c(
        figure_group([obeying(1, 1, 1, 1), obeying(4, 1, 1, 4)])
    )
    asked, found = zip(*points(captioned.draw().axes[0]), strict=True)
    assert asked == pytest.approx([25, 25, 25, 25, 10, 40, 40, 10])
    assert found == pytest.approx(asked)


def test_a_group_curve_is_the_mean_within_a_band_and_marks_the_selected_step(figure_group):
    logs = {"val.group_acc.cat_indoors": {0: [0.2, 0.4, None, 0.8], 1: [0.4, 0.6, 0.7, 1.0]}}
    captioned, _ = row_curves.group_curves(figure_group([row(logs=logs)]))
    (panel,) = captioned.draw().axes
    assert panel.lines[0].get_ydata() == pytest.approx([30, 50, 70, 90])
    band = panel.collections[0].get_paths()[0].get_extents()
    assert (band.ymin, band.ymax) == (20, 100)
    assert [line.get_xdata()[0] for line in panel.lines[len(GROUPS) :]] == [300, 300]


def test_of_many_groups_the_hardest_are_drawn(figure_group):
    groups = [f"g{index}" for index in range(9)]
    logs = {f"val.group_acc.{group}": {0: [1 - i / 10] * 4} for i, group in enumerate(groups)}
    captioned, _ = row_curves.group_curves(figure_group([row(seeds=[0], logs=logs)], groups=groups))
    assert legend(captioned) == [*groups[3:], "selected step"]
    assert "Of 9 groups" in captioned.caption


def test_the_heat_map_has_alpha_across_and_beta_up(figure_group):
    rows = [
        paced(1.0, 0.5, logs=fixed("test.acc", 0.5, 0.6)),
        paced(0.5, 0.5, logs=fixed("test.acc", 0.7), fates={1: "failed"}),
        paced(0.5, 1.5, fates={0: "pending", 1: "pending"}),
    ]
    (captioned,) = heat_maps(figure_group(rows, **TEXT))
    cells = {text.get_position(): text.get_text() for text in captioned.draw().axes[1].texts}
    assert cells == {(1, 0): "55.0\n± 7.1", (0, 0): "70.0*", (0, 1): "no\nresult"}


@pytest.mark.parametrize(
    ("pairs", "axes"),
    [
        ([(1, 1), (1, 2), (2, 1), (2, 2)], [("gamma", "tau")]),
        ([(gamma, tau) for gamma in range(15) for tau in (1, 2)], [("tau", "gamma")]),
        ([(1, 1), (2, 2), (3, 3), (1, 2)], []),
        ([(1, "a"), (1, "b"), (2, "a"), (2, "b")], []),
        ([(1, None), (1, 2), (2, None), (2, 2)], []),
    ],
)
def test_any_two_numeric_settings_that_fill_a_grid_get_a_heat_map(figure_group, pairs, axes):
    found = figure_group([row({"name": "mine", "gamma": g, "tau": t}, seeds=[0]) for g, t in pairs])
    panels = [captioned.draw().axes[0] for captioned in heat_maps(found)]
    assert [(panel.get_xlabel(), panel.get_ylabel()) for panel in panels] == axes


def test_a_heat_map_marks_validations_choice_and_is_shaded_from_the_baseline(figure_group):
    def cell(lr, k, score, test):
        logs = fixed("test.acc", test, test)
        return row({"name": "mine", "k": k}, train={"lr": lr}, score=score, logs=logs)

    rows = [cell(1, 1, 0.7, 0.9), cell(1, 2, 0.8, 0.5), cell(2, 1, 0.6, 0.6), cell(2, 2, 0.6, 0.6)]
    baseline = row(score=0.9, train={"lr": 1}, logs=fixed("test.acc", 0.6, 0.6))
    (captioned,) = heat_maps(figure_group([baseline, *rows], **TEXT))
    panel = captioned.draw().axes[1]
    assert (panel.get_xlabel(), panel.get_ylabel()) == ("k", "train.lr")
    assert "Baseline (erm): 60.0" in panel.get_title()
    above, below, level, _, outline = panel.patches
    assert outline.get_center() == pytest.approx((1, 0))
    blueness = [
        patch.get_facecolor()[2] - patch.get_facecolor()[0] for patch in (above, below, level)
    ]
    assert (blueness[0] > 0.1, blueness[1] < -0.1, abs(blueness[2]) < 0.02) == (True, True, True)


def test_a_row_without_steps_has_level_lines():
    (found,) = read_figure_groups([SweepFolder.open(RESULTS / "waterbirds_vit_frozen")])
    dfr = [series for series in found.series if series.label.startswith("dfr")]
    accuracies, losses = (
        c.draw().axes[0]
        for c in row_curves.group_curves(replace(found, series=[found.series[0], *dfr]))
    )
    assert [[*line.get_xdata()] for line in accuracies.figure.axes[1].lines] == [[0, 1]] * 4
    assert texts(losses.figure.axes[1]) == ["takes no training steps"]


def test_of_a_large_grid_only_the_best_pair_by_validation_is_drawn(figure_group):
    grid = [paced(a, b, score=a * b, skill=1 - a * b / 9) for a in (1, 2, 3) for b in (1, 2, 3)]
    (captioned,) = learning_curves.subset_curves(figure_group([row("erm", "lora"), *grid], **TEXT))
    assert legend(captioned) == ["erm", "anything, alpha=3, beta=3"]
    assert "alpha and beta, only the pair with the best validation score" in captioned.caption


def test_many_curves_are_parted_by_tuning_and_none_is_lost(figure_group):
    rows = [row("erm", "full"), row("erm", "lora"), row("m", "lora")]
    rows += [row(f"m{index}", "adapter") for index in range(8)]
    found = figure_group(rows, **TEXT)
    shown = [legend(captioned) for captioned in learning_curves.held_out_curves(found)]
    assert shown[0] == ["erm, full", "erm, lora", "m, lora"]
    assert [page[0] for page in shown[1:]] == ["m0, adapter"] * 2
    assert {label for page in shown for label in page} == {series.label for series in found.series}


def test_a_line_joins_the_sizes_of_one_tuning(figure_group):
    rows = [
        row("erm", {"name": "lora", "rank": r}, parameters=100 * r, logs=fixed("test.acc", v, v))
        for r, v in ((16, 0.7), (1, 0.5))
    ]
    rows += [row("erm", "full", parameters=10**6), row("untrained", "head", parameters=0)]
    (captioned,) = accuracy_against_parameters(figure_group(rows, **TEXT))
    assert legend(captioned) == ["erm, lora", "erm, full"]
    assert captioned.draw().axes[1].lines[0].get_xydata().tolist() == [[100, 50], [1600, 70]]


def test_the_trajectory_pairs_the_two_accuracies_by_evaluation(figure_group):
    logs = {"val.acc": {0: [0.5, 0.6, 0.7, 0.8]}, "test.acc": {0: [0.5, 0.75, 0.5, 0.25]}}
    (captioned,) = row_curves.trajectories(figure_group([row(seeds=[0], logs=logs)], **TEXT))
    mean = captioned.draw().axes[0].lines[1]
    assert mean.get_xydata().tolist() == [[50, 50], [60, 75], [70, 50], [80, 25]]


def test_convergence_pairs_seeds_with_the_baseline_on_the_same_model(figure_group):
    erm = {0: [0.9, 0.8, 0.7, 0.6], 1: [0.9, 0.4, 0.5, 0.45], 2: [0.9, 0.8, 0.7, 0.1]}
    faster = {0: [0.6, 0.5, 0.5, 0.5], 1: [0.9, 0.8, 0.7, 0.4], 2: [0.9, 0.8, 0.7, 0.6]}
    decoy = {UNBIASED: dict.fromkeys(erm, (0, 0, 0, 0))}
    rows = [
        row("erm", "full", seeds=[0, 1, 2], logs=decoy),
        row("erm", "lora", seeds=[0, 1, 2], logs=decoy, train={"lr": 9}, score=1),
        row("erm", "lora", seeds=[0, 1, 2], logs={UNBIASED: erm}),
        paced(0.5, 1, seeds=[2, 1, 0, 3], logs={UNBIASED: faster | {3: [0, 0, 0, 0]}}),
        paced(0.5, 1, "adapter"),
    ]
    assert only_line(convergence_table(figure_group(rows, **TEXT))) == {
        "Row": "anything, lora",
        "Baseline": "erm, lora",
        "Seeds": "0, 1, 2",
        "Baseline steps": "400, 200, 400",
        "Steps": "100, 400, not reached",
        "Ratio": "4.00, 0.50, not reached",
        "Median ratio": "0.50",
    }


def test_a_ratio_against_a_baseline_that_learnt_nothing_is_marked(figure_group):
    rows = [row(logs=fixed(UNBIASED, 0.9, 0.9)), row("other", logs=fixed(UNBIASED, 0.5, 0.5))]
    table = convergence_table(figure_group(rows, **TEXT))
    assert only_line(table)["Median ratio"] == "1.00*"
    assert "says little" in table.notes[0]
