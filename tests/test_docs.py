"""The manual's tables come from the committed records, and its examples work."""

import re
import shlex
import tomllib
from pathlib import Path
from runpy import run_path

import pytest
from ruamel.yaml import YAML

import shortcutbench
import shortcutbench_methods
from shortcutbench.analysis.layout import Layout
from shortcutbench.analysis.published.tables import layout_names
from shortcutbench.config.reading import MAX_DEPTH, MAX_FILE_BYTES, MAX_VALUES
from shortcutbench.config.spelling import ENGINE_BLOCKS
from shortcutbench.config.sweep_file import MAX_TRIALS, Search, SweepKeys, read_sweep
from shortcutbench.leaderboard.tasks import TaskKeys
from shortcutbench.plugins.base import Plugin
from shortcutbench.testing.suite import CHECKS

ROOT = Path(__file__).parent.parent
RESULTS = sorted(path.parent.name for path in ROOT.glob("results/*/sweep.json"))


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("name", RESULTS)
def test_the_results_page_links_to_each_committed_table(name):
    assert f"(../results/{name}/table.md)" in page("docs/results.md")


def test_the_readme_has_the_stored_leaderboards_first_rows():
    rewritten = run_path(str(ROOT / "docs/list_leaders.py"))["rewritten"]
    assert rewritten(page("README.md")) == page("README.md"), "run `make leaderboard`"


def test_the_manuals_task_file_has_valid_keys_and_every_key_is_described():
    manual = page("docs/benchmark.md")
    TaskKeys.parse(YAML(typ="safe").load(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1]))
    assert [key for key in TaskKeys.model_fields if f"`{key}`" not in manual] == []


def test_the_readme_has_the_main_jobs_table():
    assert page("results/cpt_c_grid/table.md") in page("README.md")


@pytest.mark.slow
def test_the_readmes_waterbirds_table_is_what_its_command_prints(bench, monkeypatch):
    monkeypatch.chdir(ROOT)
    (command,) = re.findall(r"^bench (table results/.*)", page("README.md"), re.MULTILINE)
    done = bench(*shlex.split(command))
    assert (done.code, done.err) == (0, "")
    assert done.out in page("README.md")


def test_the_manual_has_every_layout_and_its_examples_are_valid():
    manual = page("docs/tables.md")
    names = [*layout_names(), *Layout.model_fields]
    assert [name for name in names if f"| `{name}` |" not in manual] == []
    examples = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)
    assert len({repr(Layout.parse(YAML().load(text)["table"])) for text in examples}) == 2


@pytest.mark.slow
def test_the_list_of_methods_is_what_the_registry_gives():
    manual, rewritten = (
        page("docs/methods.md"),
        run_path(str(ROOT / "docs/list_methods.py"))["rewritten"],
    )
    without_rows = re.sub(r"^\| `\w+` \(\w+\) \|.*\n", "", manual, flags=re.MULTILINE)
    assert "| `erm` (ERM) |" not in without_rows
    assert rewritten(without_rows) == manual, "run `python docs/list_methods.py`"


def test_the_manual_has_every_key_and_limit_of_a_sweep_file():
    manual = page("docs/sweeps.md")
    blocks = (SweepKeys, Search, *ENGINE_BLOCKS.values())
    keys = [key for block in blocks for key in block.model_fields]
    assert [key for key in keys if not re.search(rf"`{key}`|\b{key}: ", manual)] == []
    limits = re.findall(r"^\|.*\| ([\d,]+) \|$", manual.partition("## Limits")[2], re.MULTILINE)
    in_force = (MAX_FILE_BYTES, MAX_VALUES, MAX_DEPTH, MAX_TRIALS)
    assert limits == [f"{limit:,}" for limit in in_force]


def test_the_manual_has_every_public_name_declaration_and_check():
    # The classes of the built-in plugins are listed with the methods.
    exported = {name: getattr(shortcutbench_methods, name) for name in dir(shortcutbench_methods)}
    names = [*dir(shortcutbench), *(n for n in exported if not hasattr(exported[n], "citation"))]
    assert [n for n in names if not re.search(rf"[`.]{n}[`(]", page("docs/python.md"))] == []
    manual = page("docs/plugins.md")
    for base in Plugin.__subclasses__():
        (guide,) = re.findall(rf"\| `{base.__name__}` \|.*\]\(([\w-]+\.md)", manual)
        # A source of groups is a method, and has its declarations.
        guides = [guide, *["your-method.md"] * issubclass(base, shortcutbench.Method)]
        described = manual + "".join(page(f"docs/{name}") for name in guides)
        assert [key for key in base.__class_vars__ if f"`{key}`" not in described] == [], guide
    claims = [check.__doc__ for checks in CHECKS.values() for check in checks]
    assert [claim for claim in claims if f"| {claim[0].upper()}{claim[1:]} |" not in manual] == []


def test_every_link_in_the_manual_leads_somewhere():
    def anchors(path):
        prose = re.sub(r"```.*?```", "", page(path), flags=re.DOTALL)
        headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
        return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}

    broken = []
    for source in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page(source)):
            target = source.parent / file if file else source
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{source.name}: {file}#{anchor}")
    assert broken == []


def test_the_citation_is_of_this_version():
    version = tomllib.loads(page("pyproject.toml"))["project"]["version"]
    assert YAML(typ="safe").load(page("CITATION.cff"))["version"] == version


@pytest.mark.parametrize(
    ("name", "section", "trials"),
    [("sweeps", "", 24), ("models", "## CLIP", 3), ("groups", "## Few group labels", 6)],
)
def test_the_example_sweeps_expand(name, section, trials):
    text = page(f"docs/{name}.md")
    example = re.search(r"```yaml\n(.*?)```", text[text.index(section) :], re.DOTALL)[1]
    Path("example.yaml").write_text(example, encoding="utf-8")
    assert read_sweep(Path("example.yaml")).size == trials


@pytest.mark.slow
@pytest.mark.parametrize("name", ["claims", "which-method"])
def test_each_interval_comes_from_the_commands_above_it(bench, monkeypatch, name):
    monkeypatch.chdir(ROOT)
    _, *parts = re.split(r"```sh\n(.*?)```", page(f"docs/{name}.md"), flags=re.DOTALL)
    assert parts
    for commands, prose in zip(parts[::2], parts[1::2], strict=True):
        printed = "".join(bench(*shlex.split(line)[1:]).out for line in commands.splitlines())
        intervals = re.findall(r"[+-][\d.]+ \[.*?\]", prose)
        assert intervals
        assert [interval for interval in intervals if interval not in printed] == []
