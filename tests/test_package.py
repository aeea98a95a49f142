import subprocess
import sys
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest

import shortcutbench
from shortcutbench import registry

ROOT = Path(__file__).parent.parent
HEAVY = ["torch", "timm", "transformers", "ray", "mlflow", "pandas", "scipy", "sklearn"]


def imported_by(*arguments):
    script = (
        "import atexit, sys\n"
        f"atexit.register(lambda: print('imported:', *[m for m in {HEAVY} if m in sys.modules]))\n"
        "from shortcutbench.cli.app import main\n"
        f"main({list(map(str, arguments))})"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    return output.split("imported:")[1].split()


def test_help_and_a_misspelt_key_wait_for_no_heavy_library(sweep_file):
    assert imported_by("--help") == []
    assert imported_by("sweep", sweep_file(), "--set", "train.lrr=1") == []


def test_the_datasets_folder_does_not_shadow_the_library():
    assert not (ROOT / "datasets" / "__init__.py").exists()
    subprocess.run(
        [sys.executable, "-c", "from datasets import load_dataset"], cwd=ROOT, check=True
    )


def test_every_public_name_loads():
    assert all(getattr(shortcutbench, name).__name__ == name for name in dir(shortcutbench))


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        (["a:Method", "b:Method"], "registered by both a:Method and b:Method"),
        (["not_installed:Method"], "cannot be imported .* No module named 'not_installed'"),
        (["sample_plugins:Spy"], "registered as 'mine'. Give it that `name` too"),
    ],
)
def test_a_broken_registration_is_explained(monkeypatch, targets, message):
    found = {"mine": {target: EntryPoint("mine", target, "") for target in targets}}
    monkeypatch.setattr(registry, "_entry_points", lambda kind: found)
    with pytest.raises(shortcutbench.InputError, match=message):
        registry.load("methods", "mine")
