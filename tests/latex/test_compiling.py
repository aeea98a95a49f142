"""What `bench table` prints for a paper, through pdfLaTeX and BibTeX."""

import re
import subprocess
from pathlib import Path

import pytest

from shortcutbench.analysis.published.tables import layout_names
from tables import write_hostile_sweep

RESULTS = Path(__file__).parents[2] / "results"
LINE_WIDTH = 345
"""In points, in the class `article`."""


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    return done.stdout


def compile_paper(body, packages="booktabs"):
    Path("paper.tex").write_text(
        f"\\documentclass{{article}}\\usepackage{{{packages}}}\\begin{{document}}\n"
        f"{body}\n\\end{{document}}\n",
        encoding="ascii",
    )
    options = ["-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape"]
    return run("pdflatex", *options, "paper.tex")


def test_a_real_table_fits_the_page_and_its_references_resolve(bench):
    command = ("table", RESULTS / "waterbirds_vit_frozen", "--columns", "worst_group_acc")
    table, entries = (bench(*command, "--format", style).out for style in ("latex", "bibtex"))
    Path("cited.bib").write_text(entries, encoding="ascii")
    body = (
        f"See Table~\\ref{{tab:waterbirds_vit_frozen}}.\n{table}"
        "\\bibliographystyle{plain}\\bibliography{cited}"
    )
    assert "undefined" in compile_paper(body)
    assert "Warning" not in run("bibtex", "paper")
    compile_paper(body)
    log = compile_paper(body)
    assert [word for word in ("undefined", "Overfull") if word in log] == []


def test_the_leaderboard_fits_a_page_at_over_half_its_size(bench):
    tables = bench("benchmark", "--format", "latex").out
    excesses = re.findall(r"Overfull \\hbox \(([\d.]+)pt", compile_paper(tables))
    assert max(map(float, excesses)) < LINE_WIDTH
    log = compile_paper(tables, "booktabs,graphicx")
    assert [word for word in ("Overfull", "too large") if word in log] == []


@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_hostile_names_and_every_papers_layout_compile(bench, packages):
    commands = [(write_hostile_sweep(),)]
    commands += [("--layout", name, "--published") for name in layout_names()]
    tables = [bench("table", *command, "--format", "latex").out for command in commands]
    assert all(tables)
    log = compile_paper("\\clearpage\n".join(tables), packages)
    assert ("Overfull \\hbox" in log) == ("graphicx" not in packages)
