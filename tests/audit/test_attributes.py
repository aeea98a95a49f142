"""Intervals, and the ranking of known attributes."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, fisher_exact

from shortcutbench import ColumnRules, InputError
from shortcutbench.audit.attributes import MAX_VALUES, Attribute, rank_attributes
from shortcutbench.audit.proportions import Outcomes, Proportion, enrichment_p_value
from shortcutbench.preprocessing.columns.column import Column, Places, Source


def column(cells):
    places = Places.of(Source(Path("t.csv")), range(2, len(cells) + 2))
    return Attribute.of_column(Column.of("a", [*map(str, cells)], places), ColumnRules())


def ranked(attributes, labels, wrong):
    return rank_attributes(attributes, Outcomes(labels, labels ^ wrong), np.arange(len(labels)))


def coins(names, size, seed=0):
    random = np.random.default_rng(seed)
    attributes = {name: Attribute(["no", "yes"], random.integers(2, size=size)) for name in names}
    return attributes, random.integers(2, size=size), random.random(size)


@given(st.integers(0, 50), st.integers(0, 50), st.integers(1, 50), st.integers(0, 50))
def test_the_interval_and_the_test_are_scipys(a, b, c, d):
    own, exact = Proportion(a, a + c).interval(5), binomtest(a, a + c).proportion_ci(0.99)
    assert (own.low, own.high) == pytest.approx(tuple(exact), abs=1e-9)
    fisher = fisher_exact([[a, c], [b, d]], alternative="greater").pvalue
    assert enrichment_p_value(a, a + c, a + b, a + b + c + d) == pytest.approx(fisher)


def test_the_cause_ranks_above_its_combinations_and_unknown_examples_are_left_out():
    attributes, labels, draws = coins(["light", "place"], 4000)
    place = attributes["place"].codes
    wrong = draws < np.where((labels == 1) & (place == 0), 0.5, 0.1)
    place[::2] = -1
    first, second, last = ranked(attributes, labels, wrong)
    assert (first.condition, first.label) == ("place = no", 1)
    assert first.gap.low < 0.4 < first.gap.high
    assert {*place[first.rows]} == {0}
    assert {*place[first.rest]} == {1}
    assert ([*second.values], [*last.values]) == (["light", "place"], ["light"])
    assert not last.is_clear


def test_a_combination_ranks_first_if_the_failure_needs_both():
    attributes, labels, draws = coins("abc", 4000)
    both = attributes["a"].codes & attributes["c"].codes
    first, *_ = ranked(attributes, labels, draws < 0.1 + 0.5 * both)
    assert first.condition == "a = yes and c = yes"


@pytest.mark.parametrize("rate", [0.01, 0.3])
def test_many_small_groups_make_no_gap_by_chance(rate):
    clear = 0
    for seed in range(20):
        attributes, labels, draws = coins("abc", 1000, seed)
        attributes["site"] = Attribute([*map(str, range(30))], np.arange(1000) % 30)
        clear += any(gap.is_clear for gap in ranked(attributes, labels, draws < rate))
    assert clear <= 1


def test_many_numbers_are_cut_at_their_quartiles_and_a_few_are_names():
    ages = column([*range(20, 60), "", "NA"]).names()
    assert ages[::10] == ["under 30", "30 to 40", "40 to 50", "from 50", ""]
    assert ages[-1] == ""
    assert column([0] * 90 + [*range(3, 34)]).values == ["under 3", "from 3"]
    stores = [100 * area + 10 * store for area in range(1, 5) for store in range(1, 4)]
    assert column(stores * 5).values == [*map(str, stores)]
    assert column(["1.0", "1", "", "2"]).names() == ["1", "1", "", "2"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["", ""], "empty in every row"),
        ([*range(30), "many"], "line 32.*Write a finite number"),
        ([f"id{n}" for n in range(MAX_VALUES + 1)], "the limit is 1,000"),
    ],
)
def test_an_unusable_attribute_is_refused(cells, message):
    with pytest.raises(InputError, match=message):
        column(cells)
