"""A trial's state in mid-training, as one safetensors file: reading it never unpickles."""

import json
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from shortcutbench.errors import StoreError
from shortcutbench.files import atomic_file
from shortcutbench.stage import Context

FORMAT = "1"
MEMBERS = "members"
MAX_SAVING_SHARE = 0.05
"""The interval stretches, so that saving takes at most this share of a trial's time."""

stop_requested = threading.Event()
"""Set it, from any thread, to make the running trial save a checkpoint and raise `StoppedError`."""


class StoppedError(BaseException):
    """The trial stopped on request, and can be resumed. No failure, so no `Exception`."""


class Checkpoints:
    def __init__(self, path: Path, context: Context, members: Sequence[str] = ()) -> None:
        self._path, self._context = path, context
        self._header = _header(context.device) | ({MEMBERS: " ".join(members)} if members else {})
        self._interval = context.checkpoint_seconds
        self._saved_at = time.monotonic()

    def is_due(self) -> bool:
        return stop_requested.is_set() or time.monotonic() - self._saved_at >= self._interval

    def save(self, state: dict[str, Any]) -> None:
        tensors: dict[str, Tensor] = {}
        started, outline = time.monotonic(), json.dumps(_encode(state, tensors))
        with atomic_file(self._path) as draft:
            save_file(_on_host(tensors), draft, {**self._header, "outline": outline})
        if on_saved := self._context.on_checkpoint:
            with suppress(StoreError):  # Training must not wait for a store that is away.
                on_saved()
        self._saved_at = time.monotonic()
        if every_seconds := self._context.checkpoint_seconds:  # Zero asks for every step.
            self._interval = max(every_seconds, (self._saved_at - started) / MAX_SAVING_SHARE)
        if stop_requested.is_set():
            raise StoppedError

    def load(self) -> dict[str, Any] | None:
        if not can_resume(self._path, device := self._context.device):
            return None
        with safe_open(self._path, "pt") as file:
            return _decode(json.loads(file.metadata()["outline"]), file, device)


def can_resume(path: Path, device: str) -> bool:
    """With a damaged checkpoint, or one from another kind of device, training starts over."""
    return _header(device).items() <= _metadata(path).items()


def pack_members(path: Path) -> list[str]:
    """The keys of the trials that share the checkpoint, if it is a pack's."""
    return _metadata(path).get(MEMBERS, "").split()


def _metadata(path: Path) -> dict[str, str]:
    try:
        with safe_open(path, "pt") as file:
            return file.metadata() or {}
    except (FileNotFoundError, SafetensorError):
        return {}


def _header(device: str) -> dict[str, str]:
    return {"format": FORMAT, "device": torch.device(device).type}


def is_storable(value: object) -> bool:
    if isinstance(value, dict):
        return all(map(is_storable, [*value, *value.values()]))
    if type(value) in (list, tuple):
        return all(map(is_storable, value))  # type: ignore[call-overload]
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biufc"  # The file holds only tensors.
    return isinstance(value, Tensor | np.generic | int | float | str | None)


def _encode(value: Any, tensors: dict[str, Tensor]) -> Any:
    """A JSON outline, in which each container and array is a [kind, content] pair."""
    if isinstance(value, dict):
        return ["dict", [[_encode(k, tensors), _encode(v, tensors)] for k, v in value.items()]]
    if isinstance(value, list | tuple):
        return [type(value).__name__, [_encode(item, tensors) for item in value]]
    if isinstance(value, np.ndarray):
        return ["array", _encode(torch.from_numpy(value.copy()), tensors)[1]]
    if isinstance(value, Tensor):
        name = str(len(tensors))
        tensors[name] = value.detach()
        return ["tensor" if value.is_cpu else "device_tensor", name]
    return value.item() if isinstance(value, np.generic) else value


def _on_host(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Those that are there are not copied, unless they share memory, which the file refuses."""
    hosted, storages = {}, set()
    for name, tensor in tensors.items():
        own = tensor.cpu().contiguous()
        storage = own.untyped_storage()
        is_whole = own.nbytes == storage.nbytes() and storage.data_ptr() not in storages
        storages.add(storage.data_ptr())
        hosted[name] = own if is_whole else own.clone()
    return hosted


def _decode(outline: Any, file: Any, device: str) -> Any:
    match outline:
        case ["dict", pairs]:
            return {_decode(k, file, device): _decode(v, file, device) for k, v in pairs}
        case ["list" | "tuple" as kind, items]:
            decoded = [_decode(item, file, device) for item in items]
            return decoded if kind == "list" else tuple(decoded)
        case ["array", name]:
            return file.get_tensor(name).clone().numpy()
        case ["tensor", name]:
            return file.get_tensor(name).clone()
        case ["device_tensor", name]:
            return file.get_tensor(name).to(device, copy=True)
    return outline
