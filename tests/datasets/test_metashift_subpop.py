import csv
import shutil

import pytest

from dataset_trees import (
    SUBPOP_IMAGES,
    group_sizes,
    rewrite,
    write_metashift_subpop,
    write_stand_ins,
)
from shortcutbench import InputError
from shortcutbench_datasets.metashift_subpop import METADATA, MetaShiftSubpop


def load(root):
    return MetaShiftSubpop(root=root).load()


@pytest.fixture
def tree(tmp_path):
    return write_metashift_subpop(tmp_path / "metashift")


@pytest.fixture
def real_list(real_data):
    return real_data / "images" / "metashift" / METADATA


def rows_of(metadata):
    """Each image's path from the image folder on, and its split code."""
    rows = csv.DictReader(metadata.read_text().splitlines())
    return [(row["filename"].partition(f"{SUBPOP_IMAGES}/")[2], int(row["split"])) for row in rows]


def test_the_real_list_has_the_published_counts(real_list, tmp_path):
    write_stand_ins([tmp_path / SUBPOP_IMAGES / file for file, _ in rows_of(real_list)])
    shutil.copy(real_list, tmp_path)
    assert group_sizes(load(tmp_path)) == {
        "train": [784, 507, 196, 789],
        "val": [127, 75, 33, 114],
        "test": [273, 191, 65, 345],
    }


def test_the_draw_repeats_the_real_list_given_its_order_of_files(real_list, tmp_path):
    renamed = {
        f"{file.rpartition('/')[0]}/{n:04}.jpg": split
        for n, (file, split) in enumerate(rows_of(real_list))
    }
    write_stand_ins([tmp_path / file for file in renamed])
    splits = load(tmp_path).splits.values()
    assert {file: code for code, split in enumerate(splits) for file in split.ids} == renamed


@pytest.mark.parametrize("root", ["..", ".", SUBPOP_IMAGES])
def test_the_list_decides_the_splits_wherever_the_root_is(tree, root):
    data = load(tree / root)
    assert [*data.groups] == ["dog_outdoor", "dog_indoor", "cat_outdoor", "cat_indoor"]
    assert group_sizes(data) == {split: [4, 3, 2, 1] for split in ("train", "val", "test")}


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("/home/someone/data", "C:/Users/Some One").replace("/", "\\"),
        lambda text: text.replace(f"/home/someone/data/metashift/{SUBPOP_IMAGES}/", ""),
    ],
    ids=["Windows", "relative"],
)
def test_paths_from_any_computer_are_the_same_data(tree, change):
    clean = load(tree).card
    rewrite(tree / METADATA, change)
    assert load(tree).card == clean


def test_without_a_list_the_folders_give_the_groups_and_a_draw_the_splits(tree):
    def groups(data):
        pairs = (zip(split.ids, split.groups, strict=True) for split in data.splits.values())
        return sorted(pair for split in pairs for pair in split)

    listed = load(tree)
    (tree / METADATA).unlink()
    drawn = load(tree)
    assert [len(split) for split in drawn.splits.values()] == [20, 3, 7]
    assert groups(drawn) == groups(listed)


def test_a_missing_image_is_named_by_its_path_on_this_computer(tree):
    (image := tree / SUBPOP_IMAGES / "train/dog/dog(outdoor)/1.jpg").unlink()
    with pytest.raises(InputError) as refusal:
        load(tree)
    assert f"{METADATA}, line 3: there is no image {image}." in str(refusal.value)
