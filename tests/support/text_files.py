"""Tiny invented text datasets, in the layouts that the real ones come in."""

import json
from itertools import product

from dataset_trees import write_lines

PEOPLE = ("doctor", "artist", "judge", "student")
VERBS = ("saw", "helped", "called", "thanked")
SCENES = list(product(PEOPLE, VERBS, ("cat", "dog", "bird", "horse", "fish")))
"""One for each row: 48 in training, 12 in validation and 12 in the test split."""
TRAIN, VAL, TEST = range(48), range(48, 60), range(60, 72)
MNLI_LABELS = ("entailment", "neutral", "contradiction")
HEURISTICS = ("lexical_overlap", "subsequence", "constituent")
FEVER_LABELS = ("SUPPORTS", "REFUTES", "NOT ENOUGH INFO")


def sentence(n, form="The {0} {1} the {2} ."):
    return form.format(*SCENES[n])


def write_tsv(path, header, rows):
    write_lines(path, ["\t".join(map(str, row)) for row in [*([header] if header else []), *rows]])


def write_jsonl(path, records):
    write_lines(path, map(json.dumps, records))


def write_mnli(folder):
    """Each class has hypotheses with a negation, with full overlap, and with neither."""
    forms = ("The {0} never {1} it .", "The {0} {1} .", "A {2} is here .", "Someone {1} a {2} .")
    header = ["index", "pairID", "genre", "sentence1", "sentence2", "label1", "gold_label"]
    for name, numbers in {"train": TRAIN, "dev_matched": VAL}.items():
        rows = [
            [n, f"{n}x", "fiction", sentence(n), sentence(n, forms[n % 4])]
            + [MNLI_LABELS[n % 3]] * 2
            for n in numbers
        ]
        write_tsv(folder / "MNLI" / f"{name}.tsv", header, rows)
    cases = [("entailment", "The {0} {1} ."), ("non-entailment", "The {2} {1} the {0} .")]
    rows = [
        [label, sentence(n), sentence(n, form), f"ex{n}", HEURISTICS[n % 3], "some_subcase"]
        for n in TEST
        for label, form in [cases[n % 2]]
    ]
    header = ["gold_label", "sentence1", "sentence2", "pairID", "heuristic", "subcase"]
    write_tsv(folder / "hans" / "heuristics_evaluation_set.txt", header, rows)
    return folder


def write_fever(folder):
    """Three classes in training and two elsewhere. "did not" mostly marks a refuted claim."""
    # The ten most frequent words, which form no bigrams.
    start = "As far as we all know it is now so that the {0} "

    def records(numbers, classes, evidence, label):
        for n in numbers:
            is_negated = (n % classes == 1) != (n % 8 == 0)
            claim = sentence(n, start + ("did not ." if is_negated else "{1} {2} ."))
            yield {"id": n, "claim": claim, evidence: sentence(n), label: FEVER_LABELS[n % classes]}

    write_jsonl(folder / "fever.train.jsonl", records(TRAIN, 3, "evidence", "gold_label"))
    write_jsonl(folder / "fever.dev.jsonl", records(VAL, 2, "evidence", "gold_label"))
    symmetric = folder / "symmetric_v0.1" / "fever_symmetric_generated.jsonl"
    write_jsonl(symmetric, records(TEST, 2, "evidence_sentence", "label"))
    return folder


def write_qqp(folder):
    """Each class has pairs with the same words, and pairs without."""
    asked, swapped = "Who said the {0} {1} the {2} ?", "Who said the {2} {1} the {0} ?"
    header = ["id", "qid1", "qid2", "question1", "question2", "is_duplicate"]
    for name, numbers in {"train": TRAIN, "dev": VAL}.items():
        rows = [
            [n, 2 * n, 2 * n + 1, sentence(n, asked), sentence(n, other), n % 2]
            for n in numbers
            for other in [swapped if n % 3 == 0 else "Where is a {2} ?"]
        ]
        write_tsv(folder / "QQP" / f"{name}.tsv", header, rows)
    rows = [[n, sentence(n, asked).encode(), sentence(n, swapped).encode(), n % 2] for n in TEST]
    header = ["id", "sentence1", "sentence2", "label"]
    write_tsv(folder / "paws_qqp" / "dev_and_test.tsv", header, rows)
    return folder


def write_glue(name, folder):
    """`name` is rte, cola, sst2, mrpc or qnli."""

    def entailment(n):
        label = ("entailment", "not_entailment")[n % 2]
        return [n, sentence(n), sentence(n, '"A {2} is here .'), label]

    subfolder, header, row = {
        "rte": ("RTE", ["index", "sentence1", "sentence2", "label"], entailment),
        "qnli": ("QNLI", ["index", "question", "sentence", "label"], entailment),
        "cola": ("CoLA", None, lambda n: ["xy01", n % 2, "" if n % 2 else "*", sentence(n)]),
        "sst2": ("SST-2", ["sentence", "label"], lambda n: [sentence(n), n % 2]),
        "mrpc": (
            "MRPC",
            ["\ufeffQuality", "#1 ID", "#2 ID", "#1 String", "#2 String"],
            lambda n: [n % 2, 2 * n, 2 * n + 1, *entailment(n)[1:3]],
        ),
    }[name]
    for part, numbers in {"train": TRAIN, "dev": VAL}.items():
        write_tsv(folder / subfolder / f"{part}.tsv", header, map(row, numbers))
    return folder
