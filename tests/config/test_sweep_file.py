import pytest

from commands import plan
from shortcutbench.config.sweep_file import read_sweep


@pytest.fixture
def rows(sweep_file):
    """For each row and draw of a sweep, the given settings of its first trial."""

    def expand(text, *paths, overrides=None):
        manifest = plan(sweep_file(text), overrides).manifest
        configs = [[manifest.trials[d[0]].config.flat for d in row] for row in manifest.rows]
        return [[tuple(config.get(path) for path in paths) for config in row] for row in configs]

    return expand


def test_grids_multiply_within_a_run_and_runs_add_up(rows):
    text = """train: {steps: 2, lr: {grid: [1e-2, 3e-3]}}
runs:
  - method: {name: group_dro, eta: {grid: [0.1, 1]}}
  - {method: erm, train: {lr: 0.5}}"""
    assert sorted(rows(text, "method", "train.lr", "method.eta")) == [
        [("erm", 0.5, None)],
        *([("group_dro", lr, eta)] for lr in (0.003, 0.01) for eta in (0.1, 1)),
    ]


def test_mappings_merge_but_a_new_name_replaces_its_block(rows):
    text = """method: {name: cpt, form: epo}
runs:
  - method: {epsilon: 0.5}
  - method: {name: cpt}
  - method: group_dro"""
    assert rows(text, "method", "method.form", "method.epsilon") == [
        [("cpt", "epo", 0.5)],
        [("cpt", "epo", 1e-4)],
        [("group_dro", "exponentiated", None)],
    ]


def test_steps_and_epochs_displace_each_other(rows):
    text = "method: erm\nruns: [{}, {train: {epochs: 2}}]"
    assert rows(text, "train.steps", "train.epochs") == [[(6, None)], [(None, 2)]]
    assert rows(text, "train.steps", "train.epochs", overrides={"train.steps": 3}) == [[(3, None)]]


def test_set_wins_over_runs_and_grids_and_null_restores_the_default(rows):
    text = (
        "runs: [{method: erm, train: {lr: 0.5}}, {method: {name: cpt, c: {grid: [[1, 2, 3, 4]]}}}]"
    )
    overrides = {"train.lr": 0.25, "method.c": {"high_red": 2}, "train.batch_size": None}
    assert rows(text, "train.lr", "method.c", "train.batch_size", overrides=overrides) == [
        [(0.25, None, 32)],
        [(0.25, [1, 1, 2, 1], 32)],
    ]


def test_the_order_of_a_name_and_its_settings_in_set_does_not_matter(rows):
    overrides = {"method.c": [4, 1, 1, 4], "method": "cpt"}
    assert rows("method: erm", "method.c", overrides=overrides) == [[([4, 1, 1, 4],)]]


def test_a_run_ignores_shared_keys_that_mean_nothing_to_it(rows):
    text = "method: {name: {grid: [erm, group_dro]}, eta: {grid: [0.1, 0.2]}}"
    assert rows(text, "method", "method.eta") == [
        [("erm", None)],
        [("group_dro", 0.1)],
        [("group_dro", 0.2)],
    ]


def test_the_sampler_is_the_methods_own_unless_it_is_set(rows):
    text = "method: {grid: [erm, balanced, cpt]}"
    paths = ("train.sampler", "train.sampler.power")
    assert rows(text, *paths, overrides={"train.sampler.power": 2}) == [
        [("natural", None)],
        [("balanced", 2)],
        [("every_group", 2)],
    ]
    assert rows(text, *paths, overrides={"train.sampler": "balanced"}) == [[("balanced", 1)]] * 3


TUNED = "train: {steps: 2, lr: {loguniform: [1e-4, 1e-1]}%s}\nsearch: {draws: %d, seed: %d}\n"


def test_adding_a_method_an_axis_or_draws_changes_no_earlier_draw(rows):
    (before,) = rows(TUNED % ("", 5, 0) + "method: erm", "train.lr")
    more = ", weight_decay: {uniform: [0, 1]}"
    after = rows(TUNED % (more, 7, 0) + "method: {grid: [cpt, erm]}", "train.lr")
    assert [row[:5] for row in after] == [before, before]
    assert [len(row) for row in after] == [7, 7]
    assert rows(TUNED % ("", 5, 1) + "method: erm", "train.lr") != [before]


def test_draws_cover_their_range(sweep_file):
    text = TUNED % (", weight_decay: {uniform: [2, 4]}", 600, 0) + "method: erm"
    recipes = [run.recipe for run in read_sweep(sweep_file(text)).rows[0]]
    assert all(1e-4 <= r.lr <= 1e-1 and 2 <= r.weight_decay <= 4 for r in recipes)
    assert sum(r.lr < 1e-3 for r in recipes) / 600 == pytest.approx(1 / 3, abs=0.06)
    assert sum(r.weight_decay < 3 for r in recipes) / 600 == pytest.approx(1 / 2, abs=0.06)


def test_a_choice_tries_each_option_before_it_repeats_one(rows):
    text = "method: erm\ntrain: {steps: {choice: [1, 2, 3]}}\nsearch: {draws: 3}"
    assert sorted(*rows(text, "train.steps")) == [(1,), (2,), (3,)]


def test_method_spaces_tune_what_the_sweep_leaves_open(rows):
    text = """search: {draws: 3, method_spaces: true}
runs: [{method: group_dro}, {method: {name: group_dro, eta: 5}}]"""
    searched, fixed = rows(text, "method.eta")
    assert len({eta for (eta,) in searched if 1e-3 <= eta <= 1e-1}) == 3
    assert fixed == [(5,)]


def test_paths_are_relative_to_where_they_are_written(sweep_file, tmp_path, monkeypatch):
    file = sweep_file("method: erm\ndataset: {name: waterbirds, root: birds}")
    monkeypatch.chdir(tmp_path.parent)
    assert read_sweep(file).rows[0][0].dataset.root == tmp_path / "birds"
    assert read_sweep(file, ["dataset.root=b"]).rows[0][0].dataset.root == tmp_path.parent / "b"


def test_a_file_as_windows_saves_it_and_with_anchors_is_the_same_sweep(sweep_file):
    clean = plan(sweep_file("method: {name: cpt, form: epo}")).manifest
    file = sweep_file("runs:\n  - method: &m {name: cpt, form: epo}  \n  - method: {<<: *m}")
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert plan(file).manifest == clean


def test_a_name_laid_over_a_grid_of_names_gives_one_row(sweep_file):
    file = sweep_file("method: {grid: [erm, group_dro, {name: cpt, form: epo}]}")
    ((cpt,),) = read_sweep(file, ["method=cpt"]).rows
    ((mgda,),) = read_sweep(sweep_file("method: {grid: [erm, cpt]}"), ["method=mgda"]).rows
    assert (cpt.method.form, mgda.method.name) == ("epo", "mgda")


def test_spaces_pasted_from_a_web_page_change_nothing(sweep_file):
    clean = plan(sweep_file("method: {name: cpt, form: epo}")).manifest
    assert plan(sweep_file("method:\u00a0{name: cpt,\u2009form: epo\u200b}")).manifest == clean


@pytest.mark.parametrize(
    ("typed", "name"),
    [("2026-01-02", "2026-01-02"), ("1.10", "1.10"), ("Zoe\u0308", "Zoë"), ("प्रयोग", "प्रयोग")],
)
def test_a_sweeps_name_stays_as_it_looks(sweep_file, typed, name):
    assert read_sweep(sweep_file(f"name: {typed}\nmethod: erm")).name == name


def test_a_second_download_of_a_file_can_lend_its_name(sweep_file, tmp_path):
    assert read_sweep(sweep_file().rename(tmp_path / "sweep (2).yaml")).name == "sweep (2)"
