from itertools import product

import numpy as np
import pytest

from dataset_trees import group_sizes, write_stand_ins
from shortcutbench import InputError
from shortcutbench_datasets.bar import BAR, COMMIT

ACTIONS = ("climbing", "diving", "fishing", "pole vaulting", "racing", "throwing")


def write_bar(root):
    names = product(("train", "test"), ACTIONS, range(5))
    write_stand_ins([root / part / f"{action}_{n}.jpg" for part, action, n in names])
    return root


def test_names_give_the_classes_and_val_comes_from_train(tmp_path):
    data = BAR(root=write_bar(tmp_path / "plain")).load()
    assert group_sizes(data) == {"train": [4] * 6, "val": [1] * 6, "test": [5] * 6}
    for split, part in zip(data.splits.values(), ["train", "train", "test"], strict=True):
        expected = [f"{part}/{ACTIONS[label]}" for label in split.labels]
        assert [name.rpartition("_")[0] for name in split.ids] == expected
    write_bar(tmp_path / "fetched" / f"BAR-{COMMIT}")
    assert BAR(root=tmp_path / "fetched").load().card == data.card
    reseeded = BAR(root=tmp_path / "plain", split_seed=1).load().splits
    assert [reseeded[name].ids == data.splits[name].ids for name in ("val", "test")] == [0, 1]


def test_an_image_of_no_class_is_named(tmp_path):
    (write_bar(tmp_path) / "test" / "skiing_1.jpg").touch()
    with pytest.raises(InputError, match=r"skiing_1\.jpg is not named after"):
        BAR(root=tmp_path).load()


def test_the_real_data_has_its_creators_counts(real_data, bench):
    done = bench("data", "get", "bar", "--from", real_data / "suite" / "bar" / "bar_128px.tar.gz")
    assert (done.code, "not the published" in done.err) == (0, False)
    train, val, test = group_sizes(BAR().load()).values()
    assert np.add(train, val).tolist() == [326, 520, 163, 279, 336, 317]
    assert test == [105, 159, 42, 131, 132, 85]
