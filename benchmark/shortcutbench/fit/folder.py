"""What `bench fit` writes: a bundle, with the sweep that made it and that sweep's records."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from shortcutbench.addresses import refuse_address
from shortcutbench.errors import InputError
from shortcutbench.export.bundle import CARD, MANIFEST, WEIGHTS
from shortcutbench.files import scratch_folder, write_atomically
from shortcutbench.records.folder import MANIFEST as SWEEP_MANIFEST
from shortcutbench.records.folder import SOURCE, SweepFolder

SWEEP = "sweep.yaml"
RECORDS = "records"
NAME = "fit"
"""Of its sweep."""


@dataclass(frozen=True)
class FitFolder:
    path: Path

    @property
    def sweep_file(self) -> Path:
        return self.path / SWEEP

    @property
    def records(self) -> Path:
        return self.path / RECORDS

    @property
    def sweep_command(self) -> str:
        return shlex.join(["bench", "sweep", str(self.sweep_file), "--out", str(self.records)])

    def check_free(self, replace: bool) -> None:
        """Records alone are no obstacle: a fit that was stopped goes on from them."""
        refuse_address(self.path)
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Choose a folder with --out.")
        has_records = (self.records / SWEEP_MANIFEST).exists()
        if has_records and (name := SweepFolder.open(self.records).manifest.name) != NAME:
            raise InputError(f"{self.records} holds the sweep {name}. Change --out.")
        names = (MANIFEST, SWEEP, CARD, WEIGHTS.format(0))
        if not (taken := [name for name in names if (self.path / name).exists()]):
            return
        if not {MANIFEST, SWEEP} <= {*taken}:
            raise InputError(
                f"{self.path / taken[0]} exists, and is not from `bench fit`. Choose another "
                "folder with --out."
            )
        if not replace:
            raise InputError(
                f"{self.path} holds a model. Add --replace to overwrite it and its {SWEEP}, or "
                "choose another folder with --out."
            )

    @contextmanager
    def keeping_its_sweep(self) -> Iterator[None]:
        """If the block fails, the records go on describing the bundle that is there."""
        files = [self.records / name for name in (SWEEP_MANIFEST, SOURCE)]
        has_bundle = (self.path / MANIFEST).exists()
        texts = {file: file.read_text("utf-8") for file in files if has_bundle and file.exists()}
        try:
            yield
        except BaseException:
            for file, text in texts.items():
                write_atomically(file, text)
            raise

    @contextmanager
    def new_bundle(self, sweep: str) -> Iterator[Path]:
        """Yield a place to export to. An earlier fit stays whole unless the block succeeds."""
        with scratch_folder(self.path) as scratch:
            yield (draft := scratch / "bundle")
            write_atomically(self.sweep_file, sweep)
            for file in sorted(draft.iterdir(), key=lambda file: file.name == MANIFEST):
                file.replace(self.path / file.name)
