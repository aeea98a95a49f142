"""The loaders on real files, against counts that were made without them."""

import numpy as np
import pytest

from shortcutbench import Texts, read_table
from shortcutbench.plugins import registry
from shortcutbench_datasets.fever import FEVER
from shortcutbench_datasets.mnli import MNLI
from shortcutbench_datasets.qqp import QQP
from shortcutbench_datasets.table import TableDataset


@pytest.fixture(scope="module")
def folder(real_data):
    return real_data / "text"


def load(dataset, folder, *names):
    files = dict(zip(["train", "val", "test"], (folder / name for name in names), strict=True))
    return dataset(files=files).load()


@pytest.fixture(scope="module")
def mnli(folder):
    hans = "hans/heuristics_evaluation_set.tsv.gz"
    return load(MNLI, folder, "mnli/train_subset.jsonl.gz", "mnli/dev_matched.jsonl.gz", hans)


def label_counts(data):
    return [np.bincount(split.labels).tolist() for split in data.splits.values()]


def subset_sizes(data):
    return {name: len(rows) for name, rows in data.subsets.items()}


def test_mnli(mnli):
    assert label_counts(mnli) == [[12877, 12840, 12874], [3479, 3123, 3213], [15000, 15000]]
    assert subset_sizes(mnli) == {"biased": 881, "unbiased": 97}
    assert mnli.card.fingerprint == "6dd8fae4f302bd37"


def test_the_overlap_in_matched_dev(folder):
    files = dict.fromkeys(["train", "val"], folder / "mnli/dev_matched.jsonl.gz")
    data = MNLI(files=files, attribute="overlap").load()
    assert subset_sizes(data) == {"biased": 214, "unbiased": 27}
    assert data.card.group_sizes["val"]["entailment_overlap"] == 214


def test_the_hans_authors_predictions_get_their_score(mnli, folder):
    rows = read_table(folder / "hans/reference_bert_predictions.csv.gz", ["pairID", "gold_label"])
    assert [row.text("pairID") for row in rows] == [f"ex{n}" for n in range(30_000)]
    logits = np.eye(3)[[mnli.classes.index(row.text("gold_label")) for row in rows]]
    assert logits.sum(axis=0).tolist() == [27801, 181, 2018]
    hans = mnli.splits["test"]
    correct = hans.predictions(logits) == hans.labels
    assert correct.sum() == 16_439
    names = [*mnli.groups]
    cells = {names[code]: correct[hans.groups == code].sum() for code in np.unique(hans.groups)}
    assert cells == {
        "entailment_lexical_overlap": 4732,
        "entailment_subsequence": 4966,
        "entailment_constituent": 4922,
        "non-entailment_lexical_overlap": 820,
        "non-entailment_subsequence": 193,
        "non-entailment_constituent": 806,
    }


def test_fever(folder):
    names = ["fever/standin_train", "fever/standin_dev", "fever_symmetric/v0.1_generated"]
    data = load(FEVER, folder, *(f"{name}.jsonl.gz" for name in names))
    assert data.classes == ("SUPPORTS", "REFUTES")
    assert label_counts(data) == [[5931, 6413], [716, 784], [379, 338]]
    train = data.splits["train"]
    claims = Texts(train.inputs.first)
    top = claims.predictive_bigrams(train.labels)
    assert [*top[1]][:4] == ["did not", "incapable being", "yet to", "refused to"]
    marked = [bool(top[1].keys() & bigrams) for bigrams in claims.bigrams]
    assert np.bincount(train.labels[marked]).tolist() == [42, 616]
    unmixed = [row for row in np.flatnonzero(marked) if not top[0].keys() & claims.bigrams[row]]
    assert data.subsets["unbiased"].tolist() == [row for row in unmixed if not train.labels[row]]
    assert len(data.subsets["biased"]) == 616
    assert data.card.fingerprint == "ffa5863113498c97"


def test_qqp(folder):
    names = ["qqp/train_subset.tsv.gz", "qqp/dev_5k.tsv.gz", "paws_qqp/dev_and_test.tsv"]
    data = load(QQP, folder, *names)
    assert label_counts(data) == [[24583, 18229], [3154, 1846], [486, 191]]
    assert subset_sizes(data) == {"biased": 455, "unbiased": 190}
    paws = data.splits["test"].inputs
    assert not any(text.startswith(("b'", 'b"')) for text in [*paws.first, *paws.second])
    assert data.card.fingerprint == "e693eeebe7fcc2f2"


@pytest.mark.parametrize(
    ("name", "file", "counts"),
    [
        ("mnli", "mnli/dev_mismatched.jsonl.gz", [3463, 3129, 3240]),
        ("mnli", "mnli/train_overlap_counterexamples.tsv", [0, 82, 179]),
        ("mnli", "mnli/format_sample_glue_train.tsv", [16, 16, 16]),
        ("qqp", "qqp/format_sample_glue_train.tsv", [16, 16]),
        ("qqp", "paws_wiki/dev.tsv.gz", [4461, 3539]),
        ("qqp", "paws_wiki/test.tsv.gz", [4464, 3536]),
        ("fever", "fever/dev.jsonl.gz", [7983, 8681]),
        ("fever", "fever/train_sample_3class.jsonl.gz", [1080, 427, 491]),
        ("fever", "fever_symmetric/v0.1_full.jsonl.gz", [478, 478]),
        ("fever", "fever_symmetric/v0.2_dev.jsonl.gz", [354, 354]),
        ("fever", "fever_symmetric/v0.2_test.jsonl.gz", [356, 356]),
        ("rte", "rte/train.tsv.gz", [1249, 1241]),
        ("rte", "rte/dev.tsv.gz", [146, 131]),
        ("cola", "cola/train.tsv.gz", [2528, 6023]),
        ("cola", "cola/dev.tsv.gz", [322, 721]),
        ("sst2", "sst2/train.tsv.gz", [29780, 37569]),
        ("sst2", "sst2/dev.tsv.gz", [428, 444]),
        ("mrpc", "mrpc/train.tsv.gz", [1194, 2474]),
        ("mrpc", "mrpc/dev.tsv.gz", [129, 279]),
        ("qnli", "qnli/train_subset.tsv.gz", [5027, 4972]),
        ("qnli", "qnli/dev.tsv.gz", [2702, 2761]),
    ],
)
def test_every_other_file_has_its_counts(folder, name, file, counts):
    split = registry.load("datasets", name)().read("other", folder / file)
    assert np.bincount(split.labels).tolist() == counts


def test_table_merges_no_rows_at_unbalanced_quotes(folder):
    data = TableDataset(path=folder / "qnli/dev.tsv.gz", text=["question", "sentence"]).load()
    assert sum(map(len, data.splits.values())) == 5463
