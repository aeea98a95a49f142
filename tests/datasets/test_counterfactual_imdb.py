import gzip
from itertools import product

import pytest

from shortcutbench import InputError
from shortcutbench.data.download import fetching
from shortcutbench_datasets._shared import text_files
from shortcutbench_datasets.counterfactual_imdb import REPOSITORY, CounterfactualIMDb
from text_files import write_tsv


@pytest.fixture
def root(tmp_path):
    for version, part in product(("orig", "new"), ("train", "dev", "test")):
        rows = [("Positive", f"{version} {part}"), ("Negative", '"A ""classic"", they say"')]
        write_tsv(tmp_path / "sentiment" / version / f"{part}.tsv", ("Sentiment", "Text"), rows)
    return tmp_path


def positives(data):
    return {name: list(split.inputs.first[::2]) for name, split in data.splits.items()}


def test_only_the_test_splits_edits_are_used_by_default(root):
    data = CounterfactualIMDb(root=root).load()
    assert positives(data) == {
        "train": ["orig train"],
        "val": ["orig dev"],
        "test": ["orig test"],
        "test_edited": ["new test"],
    }
    assert data.splits["val"].inputs.first[1] == 'A "classic", they say'


def test_both_versions_can_be_trained_on(root):
    data = CounterfactualIMDb(root=root, train_on="both").load()
    assert [*positives(data).values()] == [
        ["orig train", "new train"],
        ["orig dev", "new dev"],
        ["orig test"],
        ["new test"],
    ]
    train = data.splits["train"]
    assert (train.labels.tolist(), len({*train.ids})) == ([1, 0, 1, 0], 4)


def test_training_on_both_needs_the_edits(root):
    files = dict.fromkeys(["train", "val"], root / "sentiment/orig/train.tsv")
    with pytest.raises(InputError, match="needs train_edited"):
        CounterfactualIMDb(files=files, train_on="both").load()


def test_the_real_files_pass_their_checksums_and_have_their_counts(real_data, bench, monkeypatch):
    root = real_data / "suite" / "counterfactual_imdb"

    def serve(url, draft, target):
        packed = root / f"sentiment{url.removeprefix(REPOSITORY)}.gz"
        draft.write_bytes(gzip.decompress(packed.read_bytes()))

    monkeypatch.setattr(fetching, "fetch", serve)
    monkeypatch.setattr(text_files, "is_offline_mode", lambda: False)
    done = bench("data", "get", "counterfactual_imdb")
    assert (done.code, done.err.count("fetching"), "not the published" in done.err) == (0, 6, False)
    data = CounterfactualIMDb().load()
    assert [split.labels.sum() for split in data.splits.values()] == [856, 123, 245, 243]
    assert data.card.fingerprint == "5088a8f1bf0bb364"
    assert CounterfactualIMDb(root=root).load().card == data.card
