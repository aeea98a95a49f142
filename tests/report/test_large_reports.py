"""Reports and labels stay small, however many rows and groups a sweep has."""

import json
import re

import pytest

from invented import row, write_sweep

MANY = [f"g{n}" for n in range(182)]


def drawn(folder):
    return sorted(path.stem for path in folder.glob("*.png"))


@pytest.mark.slow
def test_a_report_of_540_trials_draws_a_few_figures_and_names_the_rest(bench, tmp_path):
    methods = [{"name": f"m{n % 6}", "strength": n // 6} for n in range(180)]
    rows = [row(method, skill=n / 180, seeds=[0, 1, 2]) for n, method in enumerate(methods)]
    done = bench("report", write_sweep(tmp_path / "sweep", rows), "--out", "out")
    kinds = {stem.split("-")[2] for stem in drawn(tmp_path / "out")}
    count = len(drawn(tmp_path / "out"))
    assert count <= 6
    assert kinds == {"bars", "front", "curve_strength", "group_accuracy", "group_loss"}
    assert f"drew {count} of 26 figures" in done.err
    page = (tmp_path / "out" / "index.html").read_text(encoding="utf-8")
    assert len(page) < 1.5e6
    assert len(re.findall(r'"row">m\d, strength=\d+</th>', page)) == 180
    assert re.search(r"--all-figures</code> also draws these:\s.*Results by method \(6\)", page)


@pytest.mark.slow
def test_every_section_is_served_first_and_all_figures_lifts_the_limit(
    bench, tmp_path, monkeypatch
):
    monkeypatch.setattr("shortcutbench.report.figures.gallery.ARTISTS_FOR_FILES", 4000)
    rows = [row(unlogged=("train.",))]
    sweeps = [write_sweep(tmp_path / name, rows, dataset=name) for name in "ab"]
    assert "drew 2 of 4" in bench("report", *sweeps, "--out", "out").err
    assert drawn(tmp_path / "out") == ["a-tiny-bars", "b-tiny-bars"]
    assert bench("report", *sweeps, "--out", "out", "--all-figures").err == ""
    assert len(drawn(tmp_path / "out")) == 4


@pytest.fixture
def long_vectors(tmp_path):
    vectors = [[1] * 182, [4, *[1] * 181], [*range(1, 183)], [*range(1, 182), 7]]
    rows = [row({"name": "cpt", "c": c}, seeds=[0]) for c in vectors]
    return write_sweep(tmp_path / "sweep", rows, groups=MANY)


@pytest.mark.parametrize("command", ["table", "trials"])
def test_a_label_abbreviates_a_long_vector_and_still_tells_rows_apart(bench, long_vectors, command):
    same, one_raised, *irregular = re.findall(r"c=(\[.*?\])", bench(command, long_vectors).out)
    assert (same, one_raised) == ("[1 x 182]", "[4, 1 x 181]")
    assert len(set(irregular)) == 2
    assert all(re.fullmatch(r"\[1, 2, 3, \.\.\. 182 values #\w{8}\]", text) for text in irregular)


def test_a_row_is_picked_by_its_label_or_by_the_whole_vector(bench, long_vectors):
    labels = re.findall(r"c=\[.*?\]", bench("table", long_vectors).out)
    for pattern, label in [*zip(labels, labels, strict=True), (f"c={[1] * 182}", "c=[1 x 182]")]:
        table = bench("table", long_vectors, "--rows", pattern).out
        assert re.findall(r"c=\[.*?\]", table) == [label]
    trials = json.loads(bench("trials", long_vectors, "--format", "json").out)
    assert trials[0]["method.c"] == [1] * 182
