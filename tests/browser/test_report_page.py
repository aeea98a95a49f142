import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from shortcutbench.cli.app import main

RESULTS = Path(__file__).parents[2] / "results"
PHONE, DESKTOP = 390, 1280


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """Of the page alone, as when it is sent to someone."""
    out = tmp_path_factory.mktemp("report")
    rows = [f"--rows={method}" for method in ("erm", "dfr", "cgd", "pde")]
    with pytest.raises(SystemExit, match="0"):
        main(["report", str(RESULTS / "waterbirds_vit_frozen"), "--out", str(out), *rows])
    return Path(shutil.copy(out / "index.html", tmp_path_factory.mktemp("sent"))).as_uri()


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_the_first_screen_has_the_answer_and_nothing_is_wider_than_it(visit, address, width):
    page = visit(address, width)
    expect(page.get_by_text("Validation chose cgd")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_on_a_phone_a_name_stays_beside_its_scores(visit, address):
    page = visit(address, PHONE)
    line = page.locator("#tables tr", has_text="dfr")
    name, cells = line.get_by_role("rowheader"), line.get_by_role("cell")
    name.scroll_into_view_if_needed()
    expect(cells.first).to_contain_text("90.4 [")
    expect(cells.first).to_be_in_viewport(ratio=0.99)
    cells.last.scroll_into_view_if_needed()
    expect(cells.first).not_to_be_in_viewport()
    expect(name).to_be_in_viewport(ratio=0.99)


def test_on_a_phone_a_figure_opens_at_full_size_and_closes(visit, address):
    page = visit(address, PHONE)
    front = page.get_by_alt_text("Worst-group against average accuracy")
    front.click()
    assert front.bounding_box()["width"] > 850
    page.get_by_role("link", name="Close").click()
    assert front.bounding_box()["width"] < PHONE
    expect(front).to_be_in_viewport()


def test_a_columns_title_leads_to_its_meaning(visit, address):
    page = visit(address)
    page.get_by_role("link", name="Train-weighted", exact=True).click()
    meaning = page.locator("dt:target + dd")
    expect(meaning).to_contain_text("weighted by their shares of the training split")
    expect(meaning).to_be_in_viewport()
