import io

import numpy as np
import pandas as pd
import pytest

from shortcut_table import shortcut_table, write_table_sweep
from shortcutbench import Data, ImageArrays, InputError, Split, Texts
from shortcutbench.data.loading import load_data
from shortcutbench.data.modifications.held_out import HeldOut
from shortcutbench.plugins import registry
from shortcutbench_datasets.colored_digits import ColoredDigits


def in_sites(inputs=Texts, **sites):
    def split(name, codes):
        ids, labels = [f"{name}{row}" for row in range(len(codes))], np.arange(len(codes)) % 2
        own = {"labels": labels, "groups": labels, "environments": np.array(codes)}
        return Split(ids=ids, inputs=inputs(ids), **own)

    splits = {name: split(name, codes) for name, codes in sites.items()}
    groups = dict.fromkeys("ab", "none")
    return Data(classes="ab", groups=groups, splits=splits, environments=["x", "y", "z"])


def test_all_of_the_environment_becomes_the_test_split():
    data = HeldOut(name="y").apply(in_sites(train=[0, 1, 2, 1], val=[1, 0], test=[2, 1]))
    assert {name: split.inputs.first for name, split in data.splits.items()} == {
        "train": ["train0", "train2"],
        "val": ["val1"],
        "test": ["train1", "train3", "val0", "test1"],
        "test_original": ["test0"],
    }
    assert data.splits["test"].labels.tolist() == [1, 1, 0, 1]
    assert data.card.environments == {"x": 1, "y": 0, "z": 1}


def test_images_move_with_their_labels():
    def numbered(ids):
        return ImageArrays(np.arange(len(ids), dtype=np.uint8).repeat(3).reshape(-1, 1, 1, 3))

    data = HeldOut(name="z").apply(in_sites(numbered, train=[0, 2, 2], val=[2, 1]))
    assert data.splits["test"].inputs.pixels[:, 0, 0, 0].tolist() == [1, 2, 0]


@pytest.mark.parametrize(
    ("name", "problem"), [("w", "no environment w"), ("x", "all of val"), ("z", "no examples")]
)
def test_it_refuses(name, problem):
    with pytest.raises(InputError, match=problem):
        HeldOut(name=name).apply(in_sites(train=[0, 1], val=[0, 0]))


def test_data_without_environments_is_refused():
    with pytest.raises(InputError, match="held_out: the data has no environments"):
        load_data(ColoredDigits(held_out="red"))


def sites_table():
    return shortcut_table(300).assign(site=2019 + np.arange(300) // 4 % 3)


def test_the_held_out_rows_do_not_scale_the_training_rows():
    def vectors(shift):
        table = sites_table()
        table.loc[table.site == 2021, "x"] += shift
        table.to_csv("table.csv", index=False)
        settings = {"path": "table.csv", "features": ["x"], "environment": "site"}
        data = load_data(registry.load("datasets", "table").parse(settings | {"held_out": 2021}))
        return data.splits["train"].inputs.values, data.splits["test"].inputs.values

    (train, test), (same, shifted) = vectors(0), vectors(100)
    assert np.array_equal(train, same)
    assert (train.mean(), train.std()) == pytest.approx((0, 1), abs=1e-5)
    assert shifted.min() > test.max()


def test_a_grid_of_domains_gives_their_mean_and_a_model_that_exports(sweep, bench):
    dataset = {"environment": "site", "attribute": "site", "held_out": {"grid": [2019, 2020]}}
    train = {"sampler": "every_environment"}
    file = write_table_sweep(sites_table(), dataset, train, method={"grid": ["erm", "vrex"]})
    assert sweep(file).code == 0
    done = bench("table", "runs/table", "--across", "held_out", "--format", "csv")
    table = pd.read_csv(io.StringIO(done.out))
    scores = table.filter(regex=r"20(19|20).* Test accuracy$")
    assert scores.shape == (2, 2)
    assert table["Mean"].tolist() == pytest.approx(scores.mean(axis=1).tolist())
    key = bench("trials", "runs/table").out.splitlines()[2].split()[1]
    done = bench("export", "runs/table", "--trial", key, "--out", "model")
    assert done.code == 0, done.err


def test_validation_takes_the_mix_of_train():
    sizes = load_data(ColoredDigits(validation_mix="train")).card.group_sizes
    before = ColoredDigits().load().card.group_sizes
    low_red, low_green, high_red, high_green = sizes["val"].values()
    assert (low_red, high_green) == (before["val"]["low_red"], before["val"]["high_green"])
    assert (low_green, high_red) == (round(low_red / 19), round(high_green / 19))
    assert sizes["test"] == before["test"]


def test_the_mix_cannot_follow_a_changed_correlation():
    with pytest.raises(InputError, match="validation_mix"):
        ColoredDigits.parse({"validation_mix": "train", "correlation": 0.8})
