from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from product_reviews import review_sweep
from shortcutbench import Data, Dataset, InputError, Split, Texts, Vectors
from shortcutbench.data.loading import load_data
from shortcutbench.data.modifications.planted_shortcut import PlantedShortcut
from shortcutbench.data.modifications.subsample import Subsample
from shortcutbench_datasets.colored_digits import ColoredDigits
from shortcutbench_datasets.mnli import MNLI
from text_files import write_mnli


def texts(classes="ab", **sizes):
    def split(name, size):
        ids, labels = [f"{name}{row}" for row in range(size)], np.arange(size) % len(classes)
        return Split(ids=ids, inputs=Texts(ids), labels=labels, groups=labels)

    splits = {name: split(name, size) for name, size in sizes.items()}
    return Data(classes=[*classes], groups=dict.fromkeys(classes, "none"), splits=splits)


def test_the_cue_agrees_at_its_rate_in_train_and_val_and_by_chance_in_tests():
    data = PlantedShortcut(agreement=0.8).apply(texts("abc", train=300, val=30, test=90))
    sizes = [[*own.values()] for own in data.card.group_sizes.values()]
    assert sizes == [[80, 10, 10, 10, 80, 10, 10, 10, 80], [8, 1, 1, 1, 8, 1, 1, 1, 8], [10] * 9]
    assert [*data.groups][:4] == ["a_amber", "a_cedar", "a_delta", "b_amber"]
    cues = [*data.groups.values()]
    for split in data.splits.values():
        expected = [
            f"{cues[group]} {own}" for group, own in zip(split.groups, split.ids, strict=True)
        ]
        assert split.inputs.first == expected
    assert {name: len(rows) for name, rows in data.subsets.items()} == {
        "biased": 240,
        "unbiased": 60,
    }


def test_without_a_test_split_val_becomes_it_and_a_tenth_of_train_validates():
    train, val, test = PlantedShortcut().apply(texts(train=200, val=40)).splits.values()
    assert (len(train), len(val)) == (180, 20)
    assert sorted([*train.ids, *val.ids]) == sorted(f"train{row}" for row in range(200))
    assert test.ids == [f"val{row}" for row in range(40)]


@pytest.mark.parametrize("modification", [PlantedShortcut(), Subsample(train=30, val=9, test=9)])
def test_a_test_split_changes_no_other_and_the_seed_does(modification):
    def contents(own, test):
        splits = own.apply(texts(train=100, val=20, test=test)).splits
        return [splits[name].contents() for name in ("train", "val")]

    assert contents(modification, 20) == contents(modification, 31)
    assert contents(modification, 20) != contents(modification.model_copy(update={"seed": 1}), 20)


def test_a_pair_gets_the_cue_before_its_second_text_even_with_coarser_classes(tmp_path):
    root = write_mnli(tmp_path)
    plain, planted = (load_data(MNLI(root=root, planted_shortcut=rate)) for rate in (None, 0.5))
    before, after = (data.splits["test"] for data in (plain, planted))
    assert after.inputs.first == before.inputs.first
    assert [text.partition(" ")[2] for text in after.inputs.second] == before.inputs.second
    names = [[*planted.groups][group] for group in after.groups]
    assert [name.rpartition("_")[0] for name in names] == [
        after.collapse.classes[label] for label in after.labels
    ]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("planted_shortcut: 0.9", "dataset.planted_shortcut: it needs texts"),
        ("planted_shortcut: 90", "less than or equal to 1"),
        ("planted_shortcut: true", "found True"),
        ("planted_shortcut: {rate: 0.9}", "planted_shortcut.rate: unknown key"),
        ("subsample: {train: 0}", "greater than 0"),
        ("subsample: 100", "dataset.subsample: found 100, but it should be a mapping."),
    ],
)
def test_a_mistake_is_refused_with_its_line(bench, sweep_file, setting, message):
    file = sweep_file(f"dataset: {{name: colored_digits, {setting}}}\nmethod: erm")
    refusal = bench("sweep", file, "--dry-run").refusal()
    assert message in refusal
    assert "line 1" in refusal


def test_each_class_needs_a_cue_of_its_own():
    with pytest.raises(InputError, match="list 3 different words"):
        PlantedShortcut(cues=("x", "y", "X")).apply(texts("abc", train=30, val=9))


@given(st.lists(st.integers(1, 60), min_size=2, max_size=5), st.integers(1, 400))
def test_a_subsample_keeps_each_groups_share_and_each_examples_parts(sizes, size):
    groups = np.random.default_rng(0).permutation(np.repeat(range(len(sizes)), sizes))
    rows = np.arange(len(groups))
    whole = Split(
        ids=[*map(str, rows)], inputs=Vectors(rows[:, None]), labels=rows % 2, groups=groups
    )
    data = Data(
        classes="ab",
        groups=dict.fromkeys(map(str, range(len(sizes))), "none"),
        splits={"train": replace(whole, environments=rows % 3), "val": whole},
        subsets={"even": rows[::2]},
        environments="xyz",
    )
    smaller = Subsample(train=size).apply(data)
    train, size = smaller.splits["train"], min(size, len(rows))
    kept = np.array([*map(int, train.ids)])
    assert len({*kept}) == size
    counts = np.bincount(groups[kept], minlength=len(sizes))
    assert np.abs(counts - np.array(sizes) * size / len(rows)).max() < 1
    found = [train.inputs.values[:, 0], train.labels, train.groups, train.environments]
    np.testing.assert_array_equal(found, [kept, kept % 2, groups[kept], kept % 3])
    assert [*kept[smaller.subsets.get("even", [])]] == [*kept[kept % 2 == 0]]


def test_a_subsample_of_images_keeps_their_pixels():
    whole, part = (
        load_data(ColoredDigits(subsample=size)).splits["val"] for size in (None, {"val": 7})
    )
    rows = [whole.ids.index(own) for own in part.ids]
    assert (len(rows), (part.inputs.pixels == whole.inputs.pixels[rows]).all()) == (7, True)


def test_a_plugins_own_setting_of_the_same_name_stays_its_own():
    class Own(Dataset):
        subsample: int = 10

        def load(self):
            return texts(train=self.subsample, val=4)

    assert len(load_data(Own(subsample=6)).splits["train"]) == 6


def test_a_plugin_cannot_give_another_meaning_to_a_setting_that_the_engine_reads():
    class Own(Dataset):
        framing: str = "tight"

        def load(self):
            return texts(train=4, val=4)

    with pytest.raises(InputError, match="every dataset has the setting framing"):
        load_data(Own())


def test_a_sweep_compares_rates_and_exports_its_model(run_commands, sweep_file, backbones):
    file = sweep_file(review_sweep(backbones, "method: erm"))
    settings = [
        "--set=dataset.planted_shortcut={grid: [0.6, 0.9]}",
        "--set=dataset.subsample.train=40",
    ]
    printed = run_commands([["sweep", file, *settings]])
    assert all(part in printed[0] for part in ("0.6", "0.9", "Test worst group"))
    run_commands([["sweep", file, "--out=one", settings[1], "--set=dataset.planted_shortcut=0.9"]])
    run_commands([["export", "one", "--out=model"]])
    assert Path("model/bundle.json").exists()


def test_the_split_that_a_planted_shortcut_holds_out_parts_no_cluster():
    data = texts(train=400, val=40)
    clustered = {
        name: replace(split, clusters=np.arange(len(split)) // 4 + 1000 * n)
        for n, (name, split) in enumerate(data.splits.items())
    }
    splits = PlantedShortcut.model_validate(0.9)._with_a_test_split(replace(data, splits=clustered))
    assert len(splits["val"]) > 0
    assert not {*splits["val"].clusters} & {*splits["train"].clusters}
