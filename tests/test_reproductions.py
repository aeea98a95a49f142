"""Published figures, held to our records and to a run from nothing."""

from pathlib import Path

import pytest
from list_reproductions import FIGURES, GREY, PAGE, rewritten


def test_the_grey_oracle_trained_from_nothing_gives_the_published_figure(real_data, sweep):
    assert sweep(GREY.sweep, dataset__root=real_data / "classic" / "mnist").code == 0
    assert GREY.compare(Path("runs")).reproduced


def test_the_rule_allows_a_point_or_two_standard_errors():
    ours = GREY.compare().ours
    mean = sum(ours) / len(ours)
    assert not GREY._replace(mean=mean + 1.01, deviation=0).compare().reproduced
    assert GREY._replace(mean=mean + 0.99, deviation=0).compare().reproduced
    assert GREY._replace(deviation=6, seeds=9).compare().allowed == pytest.approx(4, abs=0.02)


def test_the_page_and_the_readme_say_what_the_records_give():
    page = PAGE.read_text(encoding="utf-8")
    assert rewritten(page) == page, "run `python docs/list_reproductions.py`"
    count = f"{page.count('| reproduced |')} of the {len(FIGURES)} published figures"
    assert count in (PAGE.parents[1] / "README.md").read_text(encoding="utf-8")
