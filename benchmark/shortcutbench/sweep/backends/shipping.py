"""Pickle a job so that its paths lead somewhere on the node that unpacks it."""

import hashlib
import io
import logging
import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from shortcutbench.addresses import address_of, working_root
from shortcutbench.data.dataset import Dataset
from shortcutbench.data.images import ImageFiles
from shortcutbench.data.loading import load_planned, offer_planned
from shortcutbench.errors import InputError, summarize
from shortcutbench.hashing import digest, digest_files
from shortcutbench.inputs.stage import InputStage
from shortcutbench.models.backbones.pretrained import PretrainedSource
from shortcutbench.plugins.base import Plugin, paths_in
from shortcutbench.sweep.backends.parcels import DATA, Parcel, data_of, fetched
from shortcutbench.sweep.jobs import Building
from shortcutbench.train.trial import Trial

Reducer = Callable[[Any], Any]

logger = logging.getLogger(__name__)


class Shipper:
    """If the cache lies in a bucket, the job's data, backbones and files go there first."""

    def __init__(self, cache: Path) -> None:
        self._cache = cache
        self.sends_inputs = bool(address_of(cache))
        self._fingerprints: dict[str, str] = {}
        """By dataset."""
        self._data: dict[str, tuple[Parcel, Parcel | None]] = {}
        """By fingerprint: the loaded data, and its image files."""
        self._sent: dict[Path, tuple[Parcel, Path]] = {}
        """By a file or a folder: its parcel, and the folder that the parcel stands for."""
        self._backbones: dict[tuple[str, str], PretrainedSource] = {}
        self._with_images: set[Parcel] = set()

    def expect(self, trials: Iterable[Trial]) -> None:
        self._fingerprints |= {repr(trial.dataset): trial.card.fingerprint for trial in trials}

    def pack(self, work: object) -> bytes:
        return _dumps(work, self._reduce)

    def _reduce(self, part: Any) -> Any:
        if isinstance(part, Path):
            return self._reduce_path(part)
        if not self.sends_inputs:
            return NotImplemented
        match part:
            case Dataset() if fingerprint := self._fingerprints.get(repr(part)):
                return _offered, (pickle.dumps(part), fingerprint, *self._send_data(part))
            case Dataset():
                return pickle.loads, (pickle.dumps(part),)
            case Building(InputStage() as stage):  # Trials read only what it makes of the images.
                self._send_images(stage)
            case PretrainedSource():
                if (key := (part.name, part.identity())) not in self._backbones:
                    self._backbones[key] = part.as_local()
                    for folder in filter(None, (part.folder, part.base)):
                        self._send(folder, part.files_in(folder))
                return self._backbones[key].__reduce_ex__(pickle.DEFAULT_PROTOCOL)
            case Plugin():
                for path in paths_in([value for _, value in part]):
                    self._send(path, filter(Path.is_file, (path, *path.rglob("*"))))
        return NotImplemented

    def _reduce_path(self, path: Path) -> Any:
        if address_of(path):
            return _in_working_root, (path.relative_to(working_root()).as_posix(),)
        if sent := next(filter(None, map(self._sent.get, (path, *path.parents))), None):
            parcel, folder = sent
            return fetched, (parcel, path.relative_to(folder).as_posix())
        return NotImplemented

    def _send(self, path: Path, files: Iterable[Path]) -> None:
        if path in self._sent or not (listed := sorted(files)):
            return
        folder = path if path.is_dir() else path.parent
        named = {file.relative_to(folder).as_posix(): file for file in listed}
        parcel = Parcel(self._cache, digest([[*named], digest_files(listed)]), named)
        parcel.send()
        self._sent[path] = parcel, folder

    def _send_images(self, stage: InputStage) -> None:
        _, images = self._send_data(stage.dataset)
        if not images or images in self._with_images:
            return
        logger.info("sending the images of %s to the nodes", stage.dataset.name)
        splits = load_planned(stage.dataset, stage.card.fingerprint).splits.values()
        planned = [
            (s.inputs, s.inputs.digest()) for s in splits if isinstance(s.inputs, ImageFiles)
        ]
        images.send()
        if any(replace(inputs).digest() != content for inputs, content in planned):
            images.withdraw()
            raise InputError(f"{stage.dataset.name} changed while the sweep ran. Run it again.")
        self._with_images.add(images)

    def _send_data(self, dataset: Dataset) -> tuple[Parcel, Parcel | None]:
        """As it was loaded, so that it does not matter from where a dataset reads."""
        fingerprint = self._fingerprints[repr(dataset)]
        if fingerprint not in self._data:
            data = load_planned(dataset, fingerprint)
            inputs = [split.inputs for split in data.splits.values()]
            paths = dict.fromkeys(_image_paths(inputs))
            names = {path: f"{n}{path.suffix}" for n, path in enumerate(paths)}
            files = {name: path for path, name in names.items()}
            images = Parcel(self._cache, digest([fingerprint, [*files]]), files) if files else None

            def reduce(part: Any) -> Any:
                if isinstance(part, Path) and images and part in names:
                    return Parcel.path, (images, names[part])
                is_working = isinstance(part, Path) and address_of(part)
                return self._reduce_path(part) if is_working else NotImplemented

            try:
                content = _dumps(data, reduce)
            except (AttributeError, TypeError, pickle.PicklingError) as error:
                raise InputError(
                    f"{dataset.name} cannot be sent to the nodes ({summarize(error)}). Make its "
                    "inputs fit for pickle, or put BENCH_CACHE and the data on a shared disk."
                ) from error
            parcel = Parcel(self._cache, hashlib.sha256(content).hexdigest(), {DATA: content})
            parcel.send()
            self._data[fingerprint] = replace(parcel, files={}), images
        return self._data[fingerprint]


def _image_paths(inputs: Iterable[Any]) -> Iterator[Path]:
    return (path for own in inputs if isinstance(own, ImageFiles) for path in own.paths)


def _dumps(work: object, reduce: Reducer) -> bytes:
    class Pickler(pickle.Pickler):
        def reducer_override(self, part: Any) -> Any:
            return reduce(part)

    Pickler(content := io.BytesIO()).dump(work)
    return content.getvalue()


def _in_working_root(name: str) -> Path:
    return working_root() / name


def _offered(dataset: bytes, fingerprint: str, data: Parcel, images: Parcel | None) -> Any:
    offer_planned(fingerprint, partial(data_of, data, images))
    return pickle.loads(dataset)
