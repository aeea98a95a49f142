"""What the formats of other libraries share: the manifest, the card, and the check of the files."""

import inspect
import logging
import shutil
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from fnmatch import fnmatch
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from shortcutbench.errors import InputError, summarize
from shortcutbench.export import loaders
from shortcutbench.export.bundle import CARD
from shortcutbench.export.card import model_card
from shortcutbench.export.formats.base import (
    Format,
    TrainedModel,
    UnsupportedModelError,
    as_recorded,
)
from shortcutbench.export.formats.inputs import exported_input
from shortcutbench.export.formats.shipped_code import ShippedCode
from shortcutbench.export.manifest import EXPORT_MANIFEST, ExportManifest, files_in
from shortcutbench.export.predictor import agree
from shortcutbench.preprocessing.decoding import open_image

TOLERANCE = 1e-3
REQUIREMENTS = "requirements.txt"
USAGE = """\
{definitions}

folder = Path({folder})
sys.path.append(str(folder.absolute()))  # It holds the preprocessing that training ran.
prepare, model = {preprocessing}(folder), {loader}(folder{arguments})
classes = json.loads((folder / "export.json").read_bytes())["classes"]
"""
OPENING = """\
The library's own preprocessing misreads transparent and 16-bit files. Give it images that were \
opened like this.

```python
from shortcutbench.preprocessing.decoding import open_image

images = [open_image(path, bits={bits}) for path in inputs]
```"""

Loader = Callable[[Path], Any]

logger = logging.getLogger(__name__)


class StandaloneFormat(Format):
    """A format that its own library loads, without shortcutbench."""

    loader: ClassVar[Loader]
    """From `loaders`."""

    @abstractmethod
    def write(self, model: TrainedModel, folder: Path) -> dict[str, Any]:
        """Write the library's files, and return what the manifest's `preprocessing` must add."""

    def own_pixels(self, folder: Path, images: list[Image.Image]) -> NDArray[np.float32] | None:
        """What the library's own preprocessing makes of them, if it has any."""
        return None

    def loading(self) -> AbstractContextManager[None]:
        return nullcontext()

    def local_paths(self, model: TrainedModel) -> list[Path]:
        """Further arguments of `loader`, by which the check downloads nothing."""
        return []

    def export(self, model: TrainedModel, folder: Path) -> None:
        bundle, inputs = model.bundle, exported_input(model.bundle)
        code = _CardCode(type(inputs).preprocessing, type(self).loader)
        with TemporaryDirectory() as scratch:
            # The made-up examples have other sizes than the real ones, and than those of a trace.
            batches = [inputs.raw(model, Path(scratch)), inputs.made_up(model, Path(scratch))]
            model.network.precision = "fp32"
            expected = np.concatenate([*map(model.predictor.logits, (model.examples, batches[1]))])
            with _library_errors(), torch.random.fork_rng(devices=[]), torch.no_grad():
                preprocessing = inputs.write(model, folder) | self.write(model, folder)
                code.shipped.write(folder)
                needs = pinned(*sorted(code.shipped.distributions))
                (folder / REQUIREMENTS).write_text("\n".join([*needs, ""]), encoding="utf-8")
                self._describe(model, folder, preprocessing)
                notes = self._verify(model, folder, code, batches, expected)
        usage = [
            f"This is a model in the format {self.name}. This code loads it, and was checked "
            f"against the logits that training recorded. It needs the packages in {REQUIREMENTS}.",
            f"```python\n{code.text('THIS_FOLDER')}```",
            "Then this predicts a class for each input.",
            f"```python\n{inputs.example(bundle.inputs)}\n"
            "print([classes[code] for code in model(prepare(inputs)).argmax(1)])\n```",
            *notes,
        ]
        card = model_card(bundle, model.terms, usage, model.verdict)
        (folder / CARD).write_text(card, encoding="utf-8")
        # safetensors writes private files, which a server that runs as another user cannot read.
        for name in files_in(folder):
            shutil.copymode(folder / CARD, folder / name)

    def _describe(self, model: TrainedModel, folder: Path, preprocessing: dict[str, Any]) -> None:
        bundle, first = model.bundle, model.bundle.variants[0]
        ExportManifest(
            format=self.name,
            name=bundle.name,
            trial=first.trial,
            step=first.step,
            classes=list(bundle.data.classes),
            input=bundle.data.modality,
            preprocessing=preprocessing,
            threshold=first.threshold,
            files=sorted({*files_in(folder), CARD, EXPORT_MANIFEST}),
        ).write(folder)

    def _verify(
        self,
        model: TrainedModel,
        folder: Path,
        code: "_CardCode",
        batches: list[Any],
        expected: NDArray[np.float32],
    ) -> list[str]:
        """Run the card's code on raw inputs. Returns what else the card must say."""
        text = code.text(str(folder), self.local_paths(model))
        with self.loading(), code.shipped.running(text) as card:
            found = np.concatenate([card["model"](card["prepare"](batch)) for batch in batches])
            is_same = as_recorded(found[: len(model.recorded)], model.recorded, model.predictor)
            if not (is_same and agree(found, expected, TOLERANCE)):
                raise UnsupportedModelError(
                    "loaded again, it does not give its recorded predictions (logits differ by up "
                    f"to {np.abs(found - expected).max():.3g})"
                )
            if model.bundle.data.modality != "images":
                return []
            bits = model.bundle.inputs.bits
            images = [open_image(path, bits=bits) for batch in batches for path in batch]
            if (pixels := self.own_pixels(folder, images)) is None:
                return []
            own = card["model"]({"pixel_values": pixels})
        opening = code.shipped.redirected(OPENING.format(bits=bits))
        if agree(own, expected, TOLERANCE):
            return [opening]
        note = (
            "With this framing, the library's own preprocessing rounds the crop differently from "
            f"training. That moved logits by up to {np.abs(own - expected).max():.2g}. The code in "
            f"{CARD} is exact."
        )
        logger.warning("%s", note)
        return [opening, note]


class _CardCode:
    """It defines `prepare`, `model` and `classes`."""

    def __init__(self, preprocessing: Loader, loader: Loader) -> None:
        self._names = {"preprocessing": preprocessing.__name__, "loader": loader.__name__}
        functions = map(inspect.getsource, (preprocessing, loader))
        self._definitions = "\n\n".join([loaders.IMPORTS + "\n", *functions])
        self.shipped = ShippedCode.needed_by(self._definitions)

    def text(self, folder: str, paths: Iterable[Path] = ()) -> str:
        return USAGE.format(
            definitions=self.shipped.redirected(self._definitions),
            folder=repr(folder),
            arguments="".join(f", Path({str(path)!r})" for path in paths),
            **self._names,
        )


def pinned(*packages: str) -> list[str]:
    """Requirements for MLflow, without local labels such as +cpu, which no index serves."""
    return [f"{name}=={version(name).partition('+')[0]}" for name in packages]


def companions(folder: Path, weights: str) -> list[str]:
    """For MLflow's `extra_files`: all that the export holds, but for the pattern `weights`."""
    entries = {Path(name).parts[0] for name in ExportManifest.open(folder).files}
    return [str(folder / name) for name in sorted(entries) if not fnmatch(name, weights)]


def described_by(folder: Path) -> dict[str, Any]:
    """What an MLflow model's metadata repeats of an export's manifest."""
    manifest = ExportManifest.open(folder)
    fields = {"classes", "preprocessing", *["threshold"] * bool(manifest.threshold)}
    return manifest.model_dump(mode="json", include=fields)


@contextmanager
def _library_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, UnsupportedModelError):
        raise
    except Exception as error:  # The libraries have no one error for a model that does not suit.
        if isinstance(error, OSError) and error.errno:  # Such as a full disk.
            raise
        cause = summarize(error.__cause__ or error)
        raise UnsupportedModelError(f"its library failed on it ({cause:.300})") from error
