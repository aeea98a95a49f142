"""`bench report`. Drawing is slow, so most records here allow only a figure or two."""

import base64
import io
import json
import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote

import matplotlib
import numpy as np
import pytest
from PIL import Image

from invented import TEXT, row, write_sweep

RESULTS = Path(__file__).parents[2] / "results"
BARS_ONLY = {"groups": ["all"]}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"), dtype=int)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.slow
def test_real_records_give_the_same_whole_report_in_a_process_without_torch(bench, tmp_path):
    sweep = shutil.copytree(RESULTS / "waterbirds_prompts", tmp_path / "sweep")
    manifest = json.loads((sweep / "sweep.json").read_text())
    (sweep / "sweep.json").write_text(json.dumps(manifest | {"rows": manifest["rows"][1:2]}))
    with matplotlib.rc_context({"font.size": 30, "savefig.bbox": "tight"}):
        done = bench("report", sweep)
    index = sweep / "report" / "index.html"
    assert (done.code, done.out, done.err) == (0, f"{index}\n", "")

    page, files = Page(index), contents(index.parent)
    assert "70.4" in page.text
    assert not re.search(r"url\(|@import", page.text)
    kinds = ("bars", "group_accuracy", "group_loss")
    figures = [f"waterbirds-dinov2_small-{kind}.{end}" for kind in kinds for end in ("pdf", "png")]
    assert [a for a in page.addresses if not a.startswith(("data:", "#"))] == figures
    assert files.keys() == {*figures, "index.html", "report.json"}
    embedded = [base64.b64decode(a.split(",")[1]) for a in page.addresses if "image/png" in a]
    for copy, name in zip(embedded, figures[1::2], strict=True):
        assert len(copy) < 0.6 * len(files[name])
        assert np.abs(pixels(copy) - pixels(files[name])).mean() < 0.1
    assert max(len(files[name]) for name in figures) < 60_000

    script = (
        "import sys; sys.modules['torch'] = None\n"
        "from shortcutbench.cli.app import main; main(['report', 'sweep', '--out', 'again'])"
    )
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | {"TZ": "UTC-9"})
    assert contents(tmp_path / "again") == files


def test_users_names_stay_text(bench, tmp_path):
    method, dataset = "<script>alert(1)</script>", '../"><img src=x> #1 птица'
    rows = [row(method, fates={0: "failed"})]
    sweep = write_sweep(tmp_path / "<b>sweep", rows, dataset=dataset, **BARS_ONLY)
    assert bench("report", sweep, "--out", "out").code == 0
    page = Page(tmp_path / "out" / "index.html")
    assert not page.tags & {"script", "b"}
    assert f"{method}: seed 0 failed" in page.text
    assert dataset in page.text
    links = [unquote(a) for a in page.addresses if not a.startswith(("data:", "#"))]
    assert links == ["img_src_x_1_птица-tiny-bars.pdf", "img_src_x_1_птица-tiny-bars.png"]
    assert all((tmp_path / "out" / link).is_file() for link in links)


def test_the_convergence_ratio_follows_the_subset_curves_and_has_a_file(bench, tmp_path):
    def losses(*values):
        logs = {"train.subset_loss.unbiased": {0: values}}
        return {"seeds": [0], "logs": logs, "unlogged": ("val.", "test.")}

    rows = [row("erm", **losses(0.9, 0.7, 0.6, 0.5)), row("other", **losses(0.8, 0.5, 0.4, 0.3))]
    assert bench("report", write_sweep(tmp_path / "sweep", rows, **TEXT), "--out", "out").code == 0
    last_line = Path("out/convergence.md").read_text(encoding="utf-8").splitlines()[-1]
    assert last_line.replace(" ", "") == "|other|erm|0|400|200|2.00|2.00|"
    text = Page(tmp_path / "out" / "index.html").text
    assert re.search(r"unbiased training subsets.*convergence ratio.*2\.00", text, re.DOTALL)


def test_damaged_records_are_named_once_and_left_out(bench, tmp_path):
    sweep = write_sweep(tmp_path / "sweep", [row(seeds=[0, 1, 2])], **BARS_ONLY)
    keys = json.loads((sweep / "sweep.json").read_text())["rows"][0][0]
    damaged = [sweep / "trials" / keys[0] / "result.json"]
    damaged += [sweep / "trials" / keys[1] / "history.jsonl"]
    for path in damaged:
        path.write_text('{"format": 1, "sta\n')
    done = bench("report", sweep)
    assert done.code == 0
    assert [done.err.count(f"warning: {path}") for path in damaged] == [1, 1]
    text = Page(sweep / "report" / "index.html").text
    assert re.search(r"erm: seed 0 \w+, seed 1 has no readable history", text)


def test_running_again_replaces_its_own_files_and_no_others(bench, tmp_path):
    out = tmp_path / "out"
    bench("report", write_sweep(tmp_path / "a", [row()], **BARS_ONLY), "--out", out)
    assert (out / "pets-tiny-bars.pdf").exists()
    mine = [out / "notes.txt", out / "pets-tiny-front.pdf", tmp_path / "outside.txt"]
    for path in mine:
        path.write_text("mine")
    listing = json.loads((out / "report.json").read_text())
    listing["report_files"].append("../outside.txt")
    (out / "report.json").write_text(json.dumps(listing))

    unfinished = write_sweep(tmp_path / "b", [row(fates={0: "pending", 1: "pending"})])
    assert bench("report", unfinished, "--out", out).code == 0
    assert contents(out).keys() == {"index.html", "report.json", "notes.txt", "pets-tiny-front.pdf"}
    assert [path.read_text() for path in mine] == ["mine"] * 3
    assert "No trial has finished" in Page(out / "index.html").text


@pytest.mark.parametrize("name", ["index.html", "report.json", "pets-tiny-bars.png"])
def test_a_users_file_in_the_way_stops_it_before_anything_is_written(bench, tmp_path, name):
    sweep = write_sweep(tmp_path / "sweep", [row()], **BARS_ONLY)
    (sweep / "report").mkdir()
    (sweep / "report" / name).write_text("{}")
    done = bench("report", sweep)
    assert done.code == 2
    assert f"{name} is not from an earlier report" in done.err
    assert contents(sweep / "report") == {name: b"{}"}


def test_bad_paths_get_one_message(bench, tmp_path):
    missing = bench("report", "nowhere")
    assert (missing.code, "holds no sweep.json" in missing.err) == (2, True)
    Path("file").write_text("mine")
    blocked = bench("report", write_sweep(tmp_path / "sweep", [row()]), "--out", "file")
    assert (blocked.code, "Choose another path" in blocked.err) == (2, True)
    assert not Path("nowhere").exists()
