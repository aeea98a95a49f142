"""The tutorial's nine trials with the default command, in a new folder. It starts no Ray."""

import re
import subprocess
import sys
import time
from pathlib import Path

from measure import duration, report
from workloads import scratch

TUTORIAL = Path(__file__).parent.parent / "docs" / "tutorial.md"
TARGET_SECONDS = 7


def main() -> None:
    blocks = dict(re.findall(r"```(python|yaml)\n(.*?)```", TUTORIAL.read_text("utf-8"), re.DOTALL))
    with scratch() as folder:
        subprocess.run([sys.executable, "-c", blocks["python"]], cwd=folder, check=True)
        (folder / "loans.yaml").write_text(blocks["yaml"], encoding="utf-8")
        command = [sys.executable, "-m", "shortcutbench", "sweep", "loans.yaml"]
        started = time.perf_counter()
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, cwd=folder, **pipes) as sweep:  # type: ignore[call-overload]
            assert sweep.stdout.readline()
            to_table = time.perf_counter() - started
            sweep.communicate()
        whole = time.perf_counter() - started
    assert sweep.returncode == 0
    detail = f"Wall time. Its table comes after {duration(to_table)}"
    report("The tutorial's nine trials", whole, detail, at_most=TARGET_SECONDS, unit=" s")


if __name__ == "__main__":
    main()
