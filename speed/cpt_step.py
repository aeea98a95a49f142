"""A CPT step with prompts and with LoRA: beside our ERM step, K backward passes and TorchJD.

Ours include drawing the batch. The peers are handed one that is already on the device.
"""

import warnings
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from measure import interleaved, report
from peers import Peer, PromptedViT, load_vit, with_lora
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from workloads import (
    DEVICE,
    ENDLESS,
    ON_GPU,
    clock,
    planned,
    scratch,
    stepper,
    write_images,
    write_timm,
)

ARCHITECTURE = "vit_base_patch16_224" if ON_GPU else "vit_tiny_patch16_224"
BATCH, SIZE = 32, 224
ROUNDS, WARM_UP = (20, 3) if ON_GPU else (5, 1)
MAX_MULTIPLE_OF_ERM = {4: 1.10, 8: 1.25}
"""By the number of groups."""
PEER_MODELS: dict[str, Callable[[Any], torch.nn.Module]] = {
    "visual_prompt": PromptedViT,
    "lora": with_lora,
}


class Allocations(TorchDispatchMode):
    """Follows the bytes of the tensors that are made under it."""

    live = peak = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        for storage in _storages(result) - _storages([args, kwargs]):
            self._add(storage.nbytes())
            weakref.finalize(storage, self._add, -storage.nbytes())
        return result

    def _add(self, size: int) -> None:
        self.live += size
        self.peak = max(self.peak, self.live)


def _storages(values: Any) -> set[torch.UntypedStorage]:
    return {leaf.untyped_storage() for leaf in tree_leaves(values) if torch.is_tensor(leaf)}


def peak_mebibytes(step: Callable[[], object]) -> float:
    """Beyond the weights, which are the same for both and would only pull the ratio to 1."""
    with torch.compiler.set_stance("force_eager"), Allocations() as allocations:
        step()
    return allocations.peak / 2**20


def compare(tuning: str, backbone: str, datasets: dict[int, Any]) -> None:
    model = {"backbone": backbone, "image_size": SIZE, "tuning": tuning}
    trial = partial(planned, model=model, train=ENDLESS | {"batch_size": BATCH})
    steps = {"erm": stepper(trial(dataset=datasets[4], method="erm"))}
    steps |= {f"cpt{k}": stepper(trial(dataset=data, method="cpt")) for k, data in datasets.items()}
    for step in steps.values():
        step()  # CPT's first also tries whether one pass is exact.
    peaks = {name: peak_mebibytes(step) for name, step in steps.items()}
    groups = torch.arange(BATCH, device=DEVICE) % 4
    batch = torch.rand(BATCH, 3, SIZE, SIZE, device=DEVICE), groups % 2, groups
    for way in ("backward_passes", "autogram", "autojac"):
        peer = Peer(PEER_MODELS[tuning](load_vit(backbone, SIZE)).to(DEVICE))
        steps[way] = partial(getattr(peer, way), *batch)
    times = interleaved(steps, ROUNDS, WARM_UP, clock)

    for k, most in MAX_MULTIPLE_OF_ERM.items():
        what, erm, cpt = f"CPT step with `{tuning}`, K = {k}", times["erm"], times[f"cpt{k}"]
        report(f"{what}: time, as a multiple of ERM's", cpt / erm, f"{cpt}; {erm}", at_most=most)
        peak, erm_peak = peaks[f"cpt{k}"], peaks["erm"]
        detail = f"{peak:,.0f} MiB; {erm_peak:,.0f} MiB"
        report(f"{what}: peak memory, likewise", peak / erm_peak, detail, at_most=most)
    what, ours, passes = f"CPT step with `{tuning}`", times["cpt4"], times["backward_passes"]
    detail = f"{ours}; {passes}"
    report(f"{what}: faster than 4 backward passes and SciPy", passes / ours, detail, at_least=2.4)
    ratio = min(times["autogram"] / ours, times["autojac"] / ours)
    detail = f"{ours}; `autogram` {times['autogram']}, `autojac` {times['autojac']}"
    report(f"{what}: faster than TorchJD's fastest engine", ratio, detail, at_least=1.5)


def main() -> None:
    warnings.filterwarnings("ignore", "There is a performance drop")  # From TorchJD's `autojac`.
    with scratch() as folder:
        backbone = write_timm(folder / "vit", ARCHITECTURE)
        datasets = {k: write_images(folder / str(k), 2 * BATCH, k) for k in MAX_MULTIPLE_OF_ERM}
        for tuning in PEER_MODELS:
            compare(tuning, backbone, datasets)


if __name__ == "__main__":
    main()
