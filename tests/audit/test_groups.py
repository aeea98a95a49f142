"""The groups on which fixes are scored."""

from collections import Counter

import numpy as np

from audits import findings_of
from shortcutbench import Vectors
from shortcutbench.audit.attributes import Attribute
from shortcutbench.audit.groups import MIN_SCORED, FixGroups, draw_split
from shortcutbench.audit.traits import Traits


def groups_of(findings, places):
    return FixGroups.choose(findings, np.flatnonzero(places == "train"))


def of_columns(columns, labels, wrong, **described):
    vectors = Vectors(np.arange(len(labels))[:, None])
    return findings_of(vectors, Traits(columns=columns), labels, wrong, **described)


def test_no_error_on_validation_or_test_decides_a_group():
    random, labels = np.random.default_rng(0), np.arange(2000) % 2
    columns = {name: random.choice([*"wxyz"], 2000).astype(object) for name in ("first", "second")}
    wrong = columns["first"] == "x"
    places = draw_split(findings := of_columns(columns, labels, wrong))
    changed = of_columns(
        columns, labels, wrong | ((places != "train") & (columns["second"] == "y"))
    )
    assert "second = y" in [own.rule.text for own in changed.slices]
    expected = {"slice": np.where(wrong, "slice", "rest").tolist()}
    assert groups_of(findings, places).columns == groups_of(changed, places).columns == expected


def test_crossed_attributes_make_no_tiny_groups():
    random, labels = np.random.default_rng(0), np.arange(4000) % 2
    shares = {"a": [0.5, 0.5], "b": [0.5, 0.4, 0.095, 0.005], "c": [0.6, 0.3, 0.09, 0.01]}
    attributes = {
        name: Attribute([*"wxyz"[: len(own)]], random.choice(len(own), 4000, p=own))
        for name, own in shares.items()
    }
    wrong = np.all([own.codes == 0 for own in attributes.values()], axis=0)
    places = draw_split(findings := of_columns({}, labels, wrong, attributes=attributes))
    groups = groups_of(findings, places)
    assert groups.columns == {"a_b_c": np.where(wrong, "w_w_w", "rest").tolist()}
    sizes = Counter(zip(groups.names(findings), places, strict=True))
    assert len(sizes) == 4 * 3
    assert min(sizes.values()) >= MIN_SCORED


def test_an_attribute_that_is_known_for_enough_rows_makes_the_groups():
    labels, wrong = np.arange(2000) % 2, np.arange(2000) % 10 < 2
    place = Attribute(["in", "out"], np.where(np.arange(2000) < 600, wrong, -1))
    findings = of_columns({}, labels, wrong, attributes={"place": place})
    groups = groups_of(findings, draw_split(findings))
    assert (groups.columns, groups.are_all_known) == ({"place": place.names()}, False)


def test_a_slice_that_is_too_small_to_score_makes_no_group():
    labels, wrong = np.arange(400) % 2, np.arange(400) < 40
    findings = of_columns({"flag": wrong.astype(float)}, labels, wrong)
    groups = groups_of(findings, draw_split(findings))
    assert (len(findings.slices), groups.columns) == (2, {})
    assert "too few to score" in groups.remark


def test_the_split_keeps_patients_together_and_training_rows_in_training():
    rows = np.arange(400)
    described = {"clusters": rows // 4, "trained": rows < 102}
    places = draw_split(of_columns({}, rows % 2, 0 * rows, **described))
    assert {*places[:104]} == {"train"}
    assert (places.reshape(-1, 4) == places[::4, None]).all()
    assert {*places} == {"train", "val", "test"}
