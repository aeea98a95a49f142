"""How long `bench report` takes on a real sweep and over 540 trials, in CPU time with start-up."""

from pathlib import Path
from tempfile import TemporaryDirectory

from large_sweeps import RESULTS, timed_bench, write_sweep
from measure import report

SOURCES = {"cpt_c_grid": "values of `c`", "curriculum_alpha_beta": "grids of `alpha` and `beta`"}
ROWS, SEEDS = 180, 3
TARGET_SECONDS, REAL_TARGET_SECONDS = 15, 4


def real_sweep() -> None:
    with TemporaryDirectory() as folder:
        _, seconds = timed_bench("report", str(RESULTS / "waterbirds_vit_frozen"), "--out", folder)
        detail = f"CPU time, for {len([*Path(folder).glob('*.png')])} figures"
    report(
        "`bench report` on `waterbirds_vit_frozen`",
        seconds,
        detail,
        at_most=REAL_TARGET_SECONDS,
        unit=" s",
    )


def main() -> None:
    real_sweep()
    for source, varied in SOURCES.items():
        with TemporaryDirectory() as folder:
            write_sweep(Path(folder), source, ROWS, 1, SEEDS)
            printed, seconds = timed_bench("report", folder)
            page = Path(printed.strip())
            figures, size = len([*page.parent.glob("*.png")]), page.stat().st_size
        what = f"`bench report` over {ROWS * SEEDS} trials in {ROWS} rows, with {varied}"
        detail = f"CPU time, with start-up. The page has {figures} figures and {size / 1e6:.1f} MB"
        report(what, seconds, detail, at_most=TARGET_SECONDS, unit=" s")


if __name__ == "__main__":
    main()
