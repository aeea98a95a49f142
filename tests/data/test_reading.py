"""Data is read as given, or a warning says what was dropped, merged or redirected."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from commands import write_image

CARD = """---
configs:
- config_name: default
  data_files:
  - {split: train, path: first.parquet}
  - {split: validation, path: second.parquet}
dataset_info:
  features:
  - {name: text, dtype: string}
  - {name: label, dtype: {class_label: {names: [neg, pos]}}}
---
"""


@pytest.fixture
def show(bench):
    def run(path, **settings):
        settings = settings if settings.keys() & {"image"} else {"text": "text"} | settings
        options = [f"--set={key}={value}" for key, value in settings.items()]
        return bench("data", "show", "table", "--json", f"--set=path={path}", *options)

    return run


def sizes(done):
    return {name: split["size"] for name, split in done.json()["splits"].items()}


def write_images(*names):
    for seed, name in enumerate(names):
        write_image(Path(name), seed)


def write_table(name, rows=12, **columns):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    usual = {"text": [f"{name} {n}" for n in range(rows)], "label": ["a", "b"] * (rows // 2)}
    frame = pd.DataFrame(usual | columns)
    frame.to_parquet(name) if name.endswith(".parquet") else frame.to_csv(name, index=False)


def test_words_in_the_names_of_images_decide_no_split(show):
    plain = [f"pets/{animal}/{n}.png" for animal in ("cat", "dog") for n in range(20)]
    write_images(*plain, *(f"pets/{['cat', 'dog'][n % 2]}/on_a_train_{n}.png" for n in range(6)))
    done = show("pets", image="image")
    assert sizes(done) == {"train": 34, "val": 6, "test": 6}
    assert "unread" not in done.err


@pytest.mark.parametrize("splits", [[""], ["train/", "val/"]])
def test_a_class_may_be_called_train(show, splits):
    write_images(*(f"v/{s}{c}/{n}.png" for s in splits for c in ("bus", "train") for n in range(6)))
    done = show("v", image="image")
    assert done.json()["classes"] == ["bus", "train"]
    assert sum(sizes(done).values()) == 12 * len(splits)


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["train", "test"], "is unclear. Put every image at CLASS/FILE or at SPLIT/CLASS/FILE"),
        (["cat/train", "cat/test", "dog/train"], "is unclear"),
        (["cat", "dog", "dog/puppies"], "the class of dog/puppies/0.png is unclear"),
        (["fit/cat", "fit/dog", "test/cat"], "test looks like a split, but no folder"),
    ],
)
def test_a_layout_that_needs_a_guess_is_refused(show, folders, message):
    write_images(*(f"d/{folder}/{n}.png" for folder in folders for n in range(3)))
    assert message in show("d", image="image").refusal()


def test_each_folder_of_images_is_a_split_and_other_files_are_counted(show):
    splits = ["train", "val", "test", "id_test", "id_val"]
    write_images(*(f"d/{s}/{c}/{n}.png" for s in splits for c in "ab" for n in range(2)), "d/x.png")
    Path("d/train/a/notes.txt").write_text("no image")
    done = show("d", image="image")
    assert sizes(done) == dict.fromkeys(splits, 4)
    assert "left 2 of its 22 files unread, such as 'train/a/notes.txt', 'x.png'" in done.err


def test_each_table_of_a_folder_is_a_split(show):
    files = ["train", "val", "test", "challenge", "eval", "id_test/0", "id_val/0", "test_ood"]
    for number, name in enumerate(files, 1):
        write_table(f"d/{name}.csv", rows=2 * number)
    Path("d/classes.csv").write_text("name\na\nb\n")
    done = show("d")
    assert sizes(done) == {name.split("/")[0]: 2 * n for n, name in enumerate(files, 1)}
    assert "left 1 of its 9 files unread, such as 'classes.csv'" in done.err


def test_a_folders_table_is_read_as_it_is_alone(show):
    write_table("d/all.csv", text=["None", "NA", *"0123456789"], label=["None", "007"] * 6)
    assert show("d").json() == show("d/all.csv").json()
    assert show("d").json()["classes"] == ["007", "None"]


def test_tables_that_are_joined_are_named_unless_they_are_shards(show):
    for name in ("train_1", "train_2", "dev_1", "dev_2", "test-0-of-2", "test-1-of-2"):
        write_table(f"d/reviews_{name}.csv")
    done = show("d")
    assert sizes(done) == {"train": 24, "val": 24, "test": 24}
    assert "read as one, such as 'reviews_train_1' and 'reviews_train_2'" in done.err
    assert done.err.count("read as one") == 2


def test_a_datasets_card_gives_its_files_and_classes(show):
    for name in ("first", "second", "old"):
        write_table(f"d/{name}.parquet", label=[0, 1] * 6)
    Path("d/README.md").write_text(CARD)
    done = show("d")
    assert (done.json()["classes"], sizes(done)) == (["neg", "pos"], {"train": 12, "val": 12})
    assert "left 1 of its 3 files unread, such as 'old.parquet'" in done.err


def test_images_that_a_folders_metadata_leaves_out_are_counted(show):
    names = [f"{split}/{n}.png" for split in ("train", "test") for n in range(6)]
    write_images(*(f"d/{name}" for name in names), "d/train/extra.png")
    write_table("d/metadata.csv", file_name=names)
    done = show("d", image="image")
    assert sum(sizes(done).values()) == 12
    assert "left 1 of its 14 files unread, such as 'train/extra.png'" in done.err
    assert sizes(done)["test"] == 6  # Its folders give the splits.


def test_images_under_a_root_count_as_read(show):
    write_images(*(f"d/img/{n}.png" for n in range(12)))
    write_table("d/all.csv", file=[f"{n}.png" for n in range(12)])
    done = show("d", image="file", root="d/img")
    assert sum(sizes(done).values()) == 12
    assert "unread" not in done.err


def test_a_missing_image_redirects_no_other(show):
    write_images(*(f"{folder}{n}.png" for folder in ("crops/", "") for n in range(12)))
    write_table("t.csv", file=[f"crops/{n}.png" for n in range(12)])
    Path("crops/0.png").unlink()
    assert "line 2: there is no image" in (refusal := show("t.csv", image="file").refusal())
    assert "crops/0.png" in refusal

    shutil.rmtree("crops")
    assert "without the 'crops/' that begins each path" in show("t.csv", image="file").err
    Path("5.png").unlink()
    assert "line 7: there is no image" in show("t.csv", image="file").refusal()


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_hidden_labels_are_dropped_unless_training_has_them(show, name):
    splits = ["train"] * 4 + ["val"] * 4 + ["test"] * 4
    write_table(name, label=[0, 1] * 4 + [-1, -1, -1, 1], split=splits)
    done = show(name, split="split")
    assert (done.json()["classes"], sizes(done)["test"]) == (["0", "1"], 1)
    assert "dropped 3 rows without a label" in done.err

    write_table(name, label=[-1, 1] * 6, split=splits)
    done = show(name, split="split")
    assert (done.json()["classes"], sizes(done)["test"]) == (["-1", "1"], 4)


@pytest.mark.parametrize("column", ["label", "code"])
def test_spellings_that_merge_are_named(show, column):
    write_table("t.csv", **{"code": ["x"] * 12, column: ["250.0", "250.00", "401.9"] * 4})
    warning = f"in {column}, spellings of one value are merged: '250.0' with '250.00'"
    assert warning in show("t.csv", attribute="code").err


def test_merged_splits_and_repeated_headers_are_named(show):
    write_table("t.csv", split=["train", "dev", "val"] * 4)
    Path("t.csv").write_text(Path("t.csv").read_text() * 2)
    err = show("t.csv", split="split").err
    assert "the splits 'dev' and 'val' are merged" in err
    assert "dropped 1 rows that repeat the header, the first on line 14" in err


def test_arrays_are_not_taken_for_text(show):
    np.savez("x.npz", x=np.ones((4, 3)))
    assert "x.npz holds arrays, not a table" in show("x.npz").refusal()


def test_a_plugins_bare_array_is_refused_with_the_remedy(bench):
    Path("mine.py").write_text(
        "import numpy as np\n"
        "from shortcutbench import Data, Dataset, Split\n"
        "class Mine(Dataset):\n"
        "    name = 'mine'\n"
        "    def load(self):\n"
        "        codes = np.arange(2)\n"
        "        s = Split(ids=['a', 'b'], inputs=np.eye(2), labels=codes, groups=codes)\n"
        "        splits = {'train': s, 'val': s}\n"
        "        return Data(classes='ab', groups={'a': '', 'b': ''}, splits=splits)\n"
    )
    refusal = bench("data", "show", "mine", "--plugin=mine.py").refusal()
    assert "the train inputs are a ndarray. Wrap them in" in refusal


def test_only_occupied_groups_meet_the_limit(show):
    species = np.arange(182 * 3) % 182
    write_table("t.csv", len(species), label=species, camera=species % 61)
    groups = show("t.csv", attribute="camera").json()["splits"]["train"]["groups"]
    assert len(groups) == 182
    assert groups["label62_camera1"] == 1


def test_half_an_emoji_is_refused_with_its_row(show):
    rows = [{"text": text, "label": "a"} for text in ("whole \U0001f600", "cut \ud83d")]
    Path("t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert "t.jsonl, line 2: text holds '\\ud83d', which is half" in show("t.jsonl").refusal()


def test_a_groups_name_sends_no_control_character_to_the_terminal(bench, sweep, sweep_file):
    write_images(*(names := [f"{n}.png" for n in range(24)]))
    write_table("t.csv", 24, file=names, shop=["\x1b[2Jred", "\x1b[2Jred", "blue", "blue"] * 6)
    options = ("--set=path=t.csv", "--set=image=file", "--set=attribute=shop")
    shown = bench("data", "show", "table", *options)
    swept = sweep(
        sweep_file("dataset: {name: table, path: t.csv, image: file, attribute: shop}\nmethod: erm")
    )
    listed = bench("trials", "runs/tiny", "--format=csv")
    for done in (shown, swept, listed):
        assert done.code == 0
        assert "\x1b" not in done.out + done.err
    assert "\\x1b[2Jred" in shown.err
    assert "\\x1b[2Jred" in listed.out


def test_further_validation_splits_are_scored_under_their_own_names(show):
    write_table("t.csv", split=["train", "val", "id_val"] * 4)
    assert sizes(show("t.csv", split="split")) == {"train": 4, "val": 4, "id_val": 4}
