"""Telling terms, sheets and the page, from made-up outputs."""

import re
from pathlib import Path

import numpy as np
import pytest

from audits import findings_of
from shortcutbench import ImageArrays, Texts, Vectors, read_table
from shortcutbench.audit.attributes import Attribute
from shortcutbench.audit.examples import AuditedExamples
from shortcutbench.audit.listing import summary_of
from shortcutbench.audit.page import MAX_SHEETS, render_page
from shortcutbench.audit.proportions import Outcomes
from shortcutbench.audit.remedies import Remedies
from shortcutbench.audit.sheet import THUMBNAIL_SIDE, render_sheet
from shortcutbench.audit.terms import telling_terms
from shortcutbench.audit.traits import Traits, columns_of
from vector_tables import FEATURES, loans

SCRIPT = "<script>alert(1)</script>"


def test_a_word_is_told_with_its_text_and_chance_words_are_not():
    random = np.random.default_rng(0)
    filler = [" ".join(f"w{n}" for n in random.integers(50, size=8)) for _ in range(300)]
    texts = Texts(filler, ["NOT so" if row < 60 else "so" for row in range(300)])
    (term,) = telling_terms(Traits(texts=texts), {}, np.arange(80), np.arange(80, 300))
    assert (term.text, term.inside, term.outside) == ("“not” in the second text", 0.75, 0)
    assert (
        telling_terms(Traits(texts=Texts(["?"] * 300)), {}, np.arange(80), np.arange(80, 300)) == []
    )


def test_columns_are_told_in_the_tables_own_values():
    (frame := loans(600)).to_csv("t.csv", index=False)
    vectors = Vectors.from_columns(read_table(Path("t.csv"), FEATURES), FEATURES, range(600))
    columns = columns_of(vectors)
    assert columns["age"].tolist() == frame.age.tolist()
    assert columns["region"].tolist() == frame.region.replace("NA", "(empty)").tolist()
    np.testing.assert_allclose(columns["income"], frame.income)

    inside = (frame.age >= 60) & (frame.region == "south")
    terms = telling_terms(
        Traits.of_vectors(vectors), {}, np.flatnonzero(inside), np.flatnonzero(~inside)
    )
    age, region = sorted(term.text for term in terms)
    assert re.fullmatch(r"age ≥ (5[7-9]|6[0-2])", age)
    assert region == "region = south"


def test_a_sheet_stands_alone_and_keeps_text_as_text():
    texts = Texts(["unused", f"Amber {SCRIPT}\x1b" + "x" * 10_000])
    names, labels = ["first", '"a" & b'], np.array([0, 0])
    examples = AuditedExamples("t.csv", texts, names, names, ["cat", "dog"], labels)
    sheet = render_sheet(examples, Outcomes(labels, 1 - labels), np.array([1]), ["amber"])
    assert "<mark>Amber</mark> &lt;script&gt;" in sheet
    assert "\\x1b" in sheet
    assert "&#34;a&#34; &amp; b" in sheet
    assert "unused" not in sheet
    assert len(sheet) < 1000


def test_the_fullest_page_of_the_least_compressible_images_is_small_and_needs_nothing_else():
    size, classes = 3000, [f"{SCRIPT}{n}" for n in range(MAX_SHEETS + 4)]
    noise = np.random.default_rng(0).integers(256, size=(THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3))
    images = ImageArrays(np.broadcast_to(noise.astype(np.uint8), (size, *noise.shape)))
    hard = np.arange(size) < size // 5
    attributes = {SCRIPT: Attribute([SCRIPT, "b"], hard.astype(int))}
    traits, labels = Traits(columns={SCRIPT: 1.0 * hard}), np.arange(size) % len(classes)
    findings = findings_of(images, traits, labels, hard, classes, SCRIPT, attributes=attributes)
    page = render_page(findings, Remedies(SCRIPT))
    assert len(findings.slices) == len(classes)
    assert page.count("<img") == 2 * 12 * (MAX_SHEETS + 1)
    assert page.count("_slice_1") == len(classes)
    assert len(page.encode()) < 5e6
    assert "<script" not in page
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}
    assert "holds your data" in page


def test_a_long_text_is_shown_around_its_cue():
    hard, labels = np.arange(400) % 10 < 2, np.arange(400) % 2
    texts = Texts([f"{'word ' * 300}{'Amber' if cue else 'word'} {'more ' * 300}" for cue in hard])
    page = render_page(findings_of(texts, Traits.of_texts(texts), labels, hard), Remedies())
    assert page.count("word <mark>Amber</mark> more") == 2 * 6


@pytest.mark.parametrize(
    ("size", "is_wrong", "said"),
    [
        (1, False, "Audit more examples"),
        (1, True, "A sample of the errors"),
        (200, False, "it can miss a shortcut"),
        (200, True, "commonest answers for it: b (100%)"),
    ],
)
def test_a_model_that_is_always_right_or_always_wrong_gets_a_page(size, is_wrong, said):
    attributes = {"a": Attribute(["x"], np.zeros(size, dtype=int))}
    vectors, labels = Vectors(np.ones((size, 2))), np.arange(size) % 2
    traits = Traits.of_vectors(vectors)
    findings = findings_of(vectors, traits, labels, is_wrong, attributes=attributes)
    summary, page = summary_of(findings), render_page(findings, Remedies("bench sweep"))
    assert (summary["acc"], summary["slices"], summary["attributes"]) == (1 - is_wrong, [], [])
    assert said in page
    assert "bench sweep" not in page
