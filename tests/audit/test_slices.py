"""Which parts of the data are slices, and what the verdict makes of them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

from audits import biased_loans, findings_of, gaussians
from shortcutbench import ImageArrays, Texts, Vectors, audit_model
from shortcutbench.audit.pictures import traits_of
from shortcutbench.audit.traits import Traits


def audited(frame, answers, **options):
    return audit_model(lambda _: answers, frame, **options)


def rules_of(audit):
    return {own["name"]: own["rule"] for own in audit.slices}


@pytest.mark.parametrize("seed", range(3))
def test_the_boundary_between_gaussians_is_no_slice(seed):
    train, new = gaussians(1000, seed + 100), gaussians(3000, seed)
    trees = HistGradientBoostingClassifier(max_iter=20).fit(train.filter(like="x"), train.label)
    best = (new.x0 > 0).astype(int)
    shuffled = best.groupby(new.label).transform(np.random.default_rng(seed).permutation)
    for answers in (best, trees.predict(new.filter(like="x")), shuffled):
        audit = audited(new, answers)
        assert (audit.conclusion, audit.slices, audit.weights) == ("nothing", [], None)
    vectors, labels = Vectors(new.filter(like="x")), new.label.to_numpy()
    embedded = findings_of(vectors, Traits.of_vectors(vectors), labels, (best != labels).to_numpy())
    assert embedded.verdict.startswith("Nothing found")


def test_the_rules_do_not_depend_on_the_answers():
    vectors = Vectors((frame := biased_loans(300, 0.8))[["age", "income"]])
    traits = Traits(columns={name: frame[name].to_numpy() for name in ("income", "region")})
    labels, errors = (frame.repaid == "yes").to_numpy(int), [frame.income > 1, frame.age > 60]
    first, second = (findings_of(vectors, traits, labels, own.to_numpy()) for own in errors)
    assert first.candidates.rules == second.candidates.rules != []
    assert (first.candidates.members == second.candidates.members).all()


def test_a_model_that_reads_only_its_shortcut_is_found_out():
    frame = biased_loans(600, 0.8)
    audit = audited(frame, np.where(frame.region == "north", "yes", "no"), label="repaid")
    assert rules_of(audit) == {"no_slice_1": "region = north", "yes_slice_1": "region = south"}
    assert [(own["acc"], own["rest_acc"]) for own in audit.slices] == [(0, 1)] * 2
    assert audit.verdict.startswith("Possible shortcut")


def test_a_number_is_a_shortcut_if_it_says_nothing_or_falls_into_heaps():
    frame = gaussians(2000)
    leaning = rules_of(audited(frame, (frame.x0 + 2 * frame.x1 > 0).astype(int)))
    assert (leaning["0_slice_1"][:4], leaning["1_slice_1"][:4]) == ("x1 ≥", "x1 <")
    frame["x1"] += 8 * (frame.label ^ (frame.index % 5 == 0))
    heaps = audited(frame, (frame.x1 > 4).astype(int))
    assert [own["size"] for own in heaps.slices] == pytest.approx([200, 200], abs=25)
    assert [own["rule"][:2] for own in heaps.slices] == ["x1", "x1"]


def test_a_failure_that_needs_two_columns_gets_a_rule_on_both():
    frame = biased_loans(2000, 0.5)
    hit = (frame.region == "south") & (frame.sex == "f")
    audit = audited(frame, np.where(hit, "no", frame.repaid), label="repaid")
    (own,) = audit.slices
    assert ({*own["rule"].split(" and ")}, own["acc"]) == ({"region = south", "sex = f"}, 0)


def test_a_cue_word_is_a_slice_and_errors_that_share_no_word_are_none():
    random, labels = np.random.default_rng(0), np.arange(900) % 2
    filler = [" ".join(f"w{n}" for n in random.zipf(1.3, 15) % 2000) for _ in labels]
    wrong = random.random(900) < 0.1
    frame = pd.DataFrame({"text": filler, "label": labels})
    assert audited(frame, labels ^ wrong, text="text").conclusion == "nothing"
    frame["text"] += np.array([" amber", " cedar"])[labels ^ wrong]
    audit = audited(frame, labels ^ wrong, text="text")
    assert rules_of(audit) == {"0_slice_1": "the word “cedar”", "1_slice_1": "the word “amber”"}


def test_a_cluster_of_embeddings_is_a_slice():
    frame, labels = gaussians(600), np.arange(600) % 2
    apart = np.arange(600) % 10 == 0
    vectors = Vectors(frame.loc[:, "x1":"x7"] + 3 * apart[:, None])
    (own,) = findings_of(vectors, Traits.of_vectors(vectors), labels, apart).slices
    assert own.rows.tolist() == np.flatnonzero(apart).tolist()


@pytest.mark.parametrize("count", [1, 3])
def test_dark_photos_are_found_although_their_errors_go_to_classes_that_the_table_lacks(count):
    random, labels = np.random.default_rng(0), np.arange(80 * count) % count
    dark = np.arange(len(labels)) // count % 4 == 0
    levels = random.uniform(0.5, 1, len(labels)) * np.where(dark, 0.1, 1)
    pixels = random.integers(256, size=(len(labels), 8, 8, 3)) * levels[:, None, None, None]
    images = ImageArrays(pixels.astype(np.uint8))
    traits = traits_of(images, None, None, 32, lambda *_: None)
    wrong = count * (dark | (random.random(len(labels)) < 0.1))
    found = findings_of(images, traits, labels, wrong, [*"abcdef"])
    assert [dark[own.rows].mean() for own in found.slices] == [1] * count
    assert "with brightness < " in found.verdict


def test_small_classes_pool_their_evidence_on_a_rule_that_they_share():
    random, rows = np.random.default_rng(0), np.arange(400)
    frame = pd.DataFrame(random.normal(size=(400, 20))).add_prefix("x").assign(label=rows % 10)
    frame["light"] = np.where(rows < 100, "dark", "day")
    answers = (frame.label + ((rows < 100) | (rows // 10 % 3 == 0))) % 10
    assert [*rules_of(audited(frame, answers)).values()] == ["light = dark"] * 10
    with_few = frame.label < 2
    assert audited(frame[with_few], answers[with_few]).slices == []


def test_the_verdict_tells_a_failing_class_and_too_little_data_from_nothing():
    frame = gaussians(600)
    failing = audited(frame, np.zeros(600, int))
    assert (failing.conclusion, failing.slices) == ("failing_class", [])
    assert f"on 0.0% of the {frame.label.sum()} of class 1" in failing.verdict
    assert [own["fails"] for own in failing.classes] == [False, True]
    few = audited(frame[:60], (frame.x0[:60] > 0).astype(int))
    assert few.verdict.startswith("Too little data")


def test_a_few_patients_with_many_rows_are_no_slice():
    rows = np.arange(1200)
    frame = pd.DataFrame({"patient": rows // 10, "label": rows // 10 % 2})
    frame["site"] = np.where(frame.patient < 4, "small", "large")
    answers = frame.label ^ ((frame.patient < 4) | (frame.patient % 7 == 0))
    options = {"features": "site", "attributes": "site"}
    alone, together = (
        audited(frame, answers, **options, keep_together=c) for c in (None, "patient")
    )
    assert (alone.conclusion, len(alone.slices)) == ("shortcut", 2)
    assert (together.conclusion, together.slices) == ("nothing", [])
    assert np.ptp(together.acc_interval) > 3 * np.ptp(alone.acc_interval)


def test_texts_without_words_have_no_rules():
    texts, labels = Texts(["?"] * 200), np.arange(200) % 2
    assert findings_of(texts, Traits.of_texts(texts), labels, 0 * labels).conclusion == "nothing"
