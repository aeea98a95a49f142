import ast
import logging
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from shortcutbench import Data, Split, Texts, read_table, warn
from shortcutbench_datasets._shared.examples import Row
from shortcutbench_datasets._shared.holding_out import hold_out
from shortcutbench_datasets._shared.rows import kept
from shortcutbench_datasets._shared.text_files import Source, glue_source
from shortcutbench_datasets._shared.text_task import TextTask, ids, pilot_subsets, word_sets

logger = logging.getLogger("shortcutbench.datasets")

DUPLICATE = 1
HIGH_OVERLAP = 0.9
QUORA = "quora_duplicate_questions"
HELD_OUT = 5000
BYTES_LITERAL = re.compile(r"""b'(?:[^'\\]|\\.)*'|b"(?:[^"\\]|\\.)*\"""")


class QQP(TextTask):
    """Do two questions ask the same? Pairs that share most of their words usually do.

    The test split is PAWS-QQP, whose pairs share their words but mostly differ in meaning.
    """

    name = "qqp"
    citation = "Iyer, Dandekar and Csernai, Quora 2017; Zhang, Baldridge and He, NAACL 2019"
    terms = "Quora's terms of service, for non-commercial use. They cover PAWS-QQP too."
    columns = ("val.acc", "test.acc")
    classes = ("not_duplicate", "duplicate")
    numbered = True
    text_columns = (("question1", "sentence1"), ("question2", "sentence2"))
    label_column = ("is_duplicate", "label")
    layouts = ("QQP", "qqp", "glue_data/QQP", "paws_qqp", "paws_qqp/output")
    sources = {
        "train": glue_source("qqp", "train", "train", "qqp.train", QUORA),
        "val": glue_source("qqp", "validation", "dev", "qqp.val", QUORA),
        "test": Source(("dev_and_test",)),
    }
    by_hand = (
        "Nobody may publish the text of PAWS-QQP: rebuild dev_and_test.tsv with the script at "
        "https://github.com/google-research-datasets/paws, and put it in that folder."
    )

    def load(self) -> Data:
        data = super().load()
        train = data.splits["train"]
        assert isinstance(train.inputs, Texts)
        alike = np.array([_jaccard(*pair) >= HIGH_OVERLAP for pair in word_sets(train.inputs)])
        duplicate = train.labels == DUPLICATE
        return replace(data, subsets=pilot_subsets(alike & duplicate, alike & ~duplicate))

    def read_all(self) -> dict[str, Split]:
        paths = self.paths()
        if paths["train"] != paths["val"] or not paths["train"].name.startswith(QUORA):
            return super().read_all()
        tests = {
            name: self.read(name, path)
            for name, path in paths.items()
            if name not in ("train", "val")
        }
        return _divided(self.read("train", paths["train"])) | tests

    def read(self, split: str, path: Path) -> Split:
        examples = super().read(split, path)
        assert isinstance(examples.inputs, Texts)
        # The two PAWS sets have the same columns. Only their texts tell them apart.
        if split == "test" and np.mean(["?" in text for text in examples.inputs.first]) < 0.5:
            warn(
                "%s holds few questions, so it looks like PAWS-Wiki and is not PAWS-QQP. "
                "Report it under its own name: `files: {paws_wiki: FILE}`.",
                path,
            )
        return examples

    def rows(self, path: Path) -> list[Row]:
        # GLUE's first edition has broken rows.
        rows = read_table(path, [*self.text_columns, self.label_column], skip_broken=True)
        questions = [names[0] for names in self.text_columns]
        for row in rows:
            row.cells.update({column: _decoded(row, column) for column in questions})
        whole = [all(row.cells[column] for column in questions) for row in rows]
        if not any(whole):
            raise rows[0].error("a question is empty, here and in every row. Restore the file.")
        return kept(rows, whole, "with an empty question")

    def published_sizes(self) -> dict[str, int]:
        """GLUE and the Curriculum Debiasing paper divide the other pairs differently."""
        return {"test": 677}


def _divided(whole: Split) -> dict[str, Split]:
    """Quora's file has no splits. The paper holds out two sets of 5,000, and uses one of them."""
    pairs = whole.inputs
    assert isinstance(pairs, Texts)
    assert pairs.second
    share = min(HELD_OUT / len(whole), 0.1)
    places = np.array(
        hold_out(pairs.identities(), whole.labels, {"val": share, "unused": share}, 0)
    )
    logger.info("%s: %d pairs are held out and not used", QUORA, (places == "unused").sum())
    splits = {}
    for name in ("train", "val"):
        rows = np.flatnonzero(places == name).tolist()
        texts = Texts([pairs.first[row] for row in rows], [pairs.second[row] for row in rows])
        labels = whole.labels[rows]
        splits[name] = Split(ids=ids(name, len(rows)), inputs=texts, labels=labels, groups=labels)
    return splits


def _decoded(row: Row, column: str) -> str:
    """Under Python 3, the script that rebuilds PAWS-QQP writes each text as b'...'."""
    text = row.cells[column]
    if not BYTES_LITERAL.fullmatch(text):
        return text
    try:
        return ast.literal_eval(text).decode().strip()
    except (SyntaxError, ValueError) as error:
        raise row.error(f"{column} is not UTF-8 in a bytes literal. Rebuild the file.") from error


def _jaccard(first: set[str], second: set[str]) -> float:
    return len(first & second) / max(1, len(first | second))
