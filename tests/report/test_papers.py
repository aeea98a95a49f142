from pathlib import Path

import pytest

from shortcutbench import DataCard
from shortcutbench.analysis.published.tables import layout_names, paper_table
from shortcutbench.config.sweep_file import read_sweep
from shortcutbench.plugins import registry
from shortcutbench.records.flat import flatten
from shortcutbench.records.naming.patterns import matches
from tables import BERT, Run, cells, write_sweep

SWEEPS = Path(__file__).parents[2] / "sweeps" / "paper"
GROUPS = {split: dict.fromkeys("abcd", 100) for split in ("train", "val")}


def card(modality):
    return DataCard(
        fingerprint="",
        classes=("no", "yes"),
        group_sizes=GROUPS,
        attributes=("x", "y"),
        group_attributes=(0, 1, 0, 1),
        modality=modality,
    )


def curriculum(**settings):
    method = registry.load("methods", "curriculum").parse(settings)
    return method.resolve(card("texts")).values()


def sizes(train=392_702):
    return {"group_sizes": {"train": {"a": train}, "val": {"a": 9815}, "test": {"a": 30_000}}}


def test_every_table_of_both_papers_has_a_layout():
    expected = [f"cpt_table{n}" for n in (1, 2, 3)] + [f"curriculum_table{n}" for n in range(1, 14)]
    assert layout_names() == expected


@pytest.mark.parametrize("name", layout_names())
def test_a_layout_prints_the_papers_figures_alone(bench, name):
    done = bench("table", "--layout", name, "--published")
    assert (done.code, done.err) == (0, "")
    paper = paper_table(name)
    assert cells(done.out, "Source") == [("published",)] * len(paper.rows or paper.tasks)
    assert paper.source in done.out


@pytest.mark.parametrize(
    ("name", "method", "column", "figure"),
    [
        ("cpt_table1", "CPT", "Waterbirds Worst group", "93.5 ± 0.4"),
        ("cpt_table1", "DISC", "CelebA Average", ""),
        ("cpt_table2", "FairerCLIP", "CLIP ViT-L/14 Worst group", "86.0"),
        ("cpt_table3", "DISC", "ISIC AUROC", "55.1 ± 2.3"),
        ("curriculum_table1", "Curriculum, Adapter", "MNLI OOD", "64.1"),
        ("curriculum_table5", "Adapter", "CoLA MCC", "59.0"),
        ("curriculum_table10", "beta=1.4", "MNLI OOD", "50.1"),
    ],
)
def test_figures_stand_in_their_cells(bench, name, method, column, figure):
    assert (method, figure) in cells(
        bench("table", "--layout", name, "--published").out, "Method", column
    )


def test_a_row_can_have_a_training_length_of_its_own(bench):
    folder = SWEEPS.parents[1] / "results" / "waterbirds_clip"
    table = bench("table", folder, "--layout", "cpt_table2", "--published", "--no-ties").out
    lines = cells(table, "Method", "Source", "Comparable")
    assert ("ERM Adapter", "published", "yes") in lines
    assert ("CPT (prompt)", "published", "no: training length") in lines
    assert ("GroupDRO", "published", "no: training length") in lines


def test_published_figures_are_marked_as_comparable_or_not_with_the_reason(bench):
    runs = [
        Run("erm", [(0.8, 0.5)], info=sizes()),
        Run("erm", [(0.1, 0.1)], backbone="tiny", info=sizes()),
        Run("erm", [(0.7, 0.5)], backbone="tiny", tuning="lora", info=sizes(), result={"steps": 9}),
        Run(curriculum(), [(0.81, 0.6)], info=sizes(train=50_000)),
        Run(curriculum(reverse=True), [(0.1, 0.1)], info=sizes()),
        Run("erm", [(0.7, 0.5)], tuning="bitfit"),
    ]
    table = bench(
        "table", write_sweep(runs, table={"layout": "curriculum_table1"}), "--published"
    ).out
    lines = cells(table, "Method", "Source", "MNLI ID", "Comparable")
    assert [line for line in lines if line[3] != "not run"] == [
        ("Adapter", "ours", "80.0", ""),
        ("Adapter", "published", "82.6", "yes"),
        ("BitFit", "ours", "70.0", ""),
        ("BitFit", "published", "79.4", "no: data size"),
        ("LoRA", "ours", "70.0", ""),
        ("LoRA", "published", "83.6", "no: backbone, training length"),
        ("Curriculum, Adapter", "ours", "**81.0**", ""),
        ("Curriculum, Adapter", "published", "84.1", "no: data size"),
    ]
    assert f"Our backbone is tiny, and the paper's is {BERT}." in table
    assert "Our mnli has 50,000 / 9,815 / 30,000 examples" in table
    assert "leaves out 2 of our rows" in table
    assert "median over seeds" in table
    assert "FEVER" not in table


def test_without_published_figures_a_missing_row_is_marked(bench):
    small = curriculum(auxiliary="hf:google/bert_uncased_L-4_H-512_A-8")
    folder = write_sweep(
        [Run(small, [0.6], tuning="lora"), Run(curriculum(), [0.5], tuning="lora")]
    )
    table = bench("table", folder, "--layout", "curriculum_table13").out
    assert cells(table, "Method", "Seeds", "MNLI OOD") == [
        ("No auxiliary model", "not run", ""),
        ("BERT-Small", "1", "**60.0**"),
        ("BERT-Tiny", "1", "50.0"),
    ]


def test_the_table_of_sizes(bench):
    folder = write_sweep([Run("erm", [0.5], info=sizes(train=50_000))])
    table = bench("table", folder, "--layout", "curriculum_table11", "--published").out
    assert cells(table, "Dataset", "Source", "Train", "OOD", "Comparable")[:3] == [
        ("MNLI", "ours", "50,000", "30,000", ""),
        ("MNLI", "published", "392,702", "30,000", "no: data size"),
        ("FEVER", "published", "242,911", "717", "not run"),
    ]


@pytest.mark.parametrize("file", sorted(SWEEPS.glob("*_table*.yaml")), ids=lambda path: path.stem)
def test_a_papers_sweep_has_each_row_of_its_layout_on_the_papers_model(file):
    sweep = read_sweep(file)
    paper, modality = (
        paper_table(sweep.table["layout"]),
        "texts" if "curr" in file.stem else "images",
    )
    ours = [
        flatten({"method": run.method.resolve(card(modality)).values()})
        | {"dataset": run.dataset.name, "model.backbone": run.model.backbone["name"]}
        | {"model.tuning": run.tuning.name}
        for run, *_ in sweep.rows
    ]
    wanted = [
        ", ".join([row.match, task.dataset, task.backbone or row.backbone, row.tuning or ""])
        for row in paper.rows
        for key, task in paper.tasks.items()
        if key in row.figures and any(own["dataset"] == task.dataset for own in ours)
    ]
    assert wanted
    assert [pattern for pattern in wanted if not any(matches(pattern, own) for own in ours)] == []
