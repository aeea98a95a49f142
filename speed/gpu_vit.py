"""ViT-B/16 with prompts and CPT on a GPU, from JPEG files, with augmentation.

Ours runs in bf16, beside the authors' recipe in float32 and the card's own bf16 matrix rate.
Without a GPU it always runs in miniature.
"""

import time
from collections.abc import Callable, Iterator
from itertools import chain, repeat
from pathlib import Path

import joblib
import torch
from measure import duration, interleaved, report
from peers import Peer, PromptedViT, load_vit
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torch.utils.flop_counter import FlopCounterMode
from torchvision import transforms
from workloads import (
    DEVICE,
    ENDLESS,
    MINIATURE,
    ON_GPU,
    clock,
    planned,
    repeated,
    scratch,
    stepper,
    write_images,
    write_timm,
)

FULL_SIZE = ON_GPU and not MINIATURE
BATCH, SIZE, DEPTH, STEPS, ROUNDS = (64, 224, 12, 20, 5) if FULL_SIZE else (4, 32, 2, 1, 1)
MATRIX_SIDE = 8192 if FULL_SIZE else 64
PHOTOGRAPH = (500, 375)
"""The usual size in Waterbirds."""
FASTER = "ViT-B/16 CPT on a GPU: faster than the authors' recipe in float32"
RATE = "ViT-B/16 CPT on a GPU: share of the card's bf16 matrix rate"


class Photographs(Dataset[tuple[Tensor, int, int]]):
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        crop = transforms.RandomResizedCrop(SIZE, scale=(0.7, 1.0))
        self.change = transforms.Compose(
            [crop, transforms.RandomHorizontalFlip(), transforms.ToTensor()]
        )

    def __getitem__(self, n: int) -> tuple[Tensor, int, int]:
        with Image.open(self.folder / f"{n}.jpg") as image:
            return self.change(image.convert("RGB")), n % 2, n % 4


def authors_step(backbone: str, folder: Path) -> Callable[[], None]:
    """Worker processes decode and augment each batch, as is usual."""
    peer = Peer(PromptedViT(load_vit(backbone, SIZE)).to(DEVICE))
    endless = chain.from_iterable(repeat(range(BATCH * STEPS)))
    workers = min(8, joblib.cpu_count())
    loader = DataLoader(
        Photographs(folder), BATCH, sampler=endless, num_workers=workers, pin_memory=ON_GPU
    )
    batches: Iterator[list[Tensor]] = iter(loader)
    return lambda: peer.backward_passes(*(p.to(DEVICE, non_blocking=True) for p in next(batches)))


def operations(step: Callable[[], object]) -> int:
    """Those that the step really does, so work that it skips does not count as done."""
    with torch.compiler.set_stance("force_eager"), FlopCounterMode(display=False) as counter:
        step()
    return counter.get_total_flops()


def main() -> None:
    with scratch() as folder:
        backbone = write_timm(folder / "vit", "vit_base_patch16_224", depth=DEPTH)
        dataset = write_images(folder / "photographs", BATCH * STEPS, size=PHOTOGRAPH)
        model = {"backbone": backbone, "image_size": SIZE, "tuning": "visual_prompt"}
        recipe = ENDLESS | {"batch_size": BATCH, "augment": True, "precision": "bf16"}
        started = time.perf_counter()
        step = stepper(planned(dataset=dataset, model=model, method="cpt", train=recipe))
        step()
        preparing = duration(time.perf_counter() - started)

        matrix = torch.randn(MATRIX_SIDE, MATRIX_SIDE, dtype=torch.bfloat16, device=DEVICE)
        calls = [step, authors_step(backbone, folder / "photographs"), lambda: matrix @ matrix]
        contenders = {str(n): repeated(call, STEPS) for n, call in enumerate(calls)}
        ours, theirs, products = interleaved(contenders, ROUNDS, clock=clock).values()
        share = operations(step) / (2 * MATRIX_SIDE**3) * (products / ours)

    detail = f"{ours}; {theirs} for {STEPS} steps. Decoding once and compiling took {preparing}"
    rate = 2 * MATRIX_SIDE**3 * STEPS / products.median / 1e12
    card = f"{torch.cuda.get_device_name() if ON_GPU else 'A CPU'} multiplies at {rate:.0f} TFLOP/s"
    report(FASTER, theirs / ours, detail, at_least=10, in_miniature=not FULL_SIZE)
    report(RATE, 100 * share, card, at_least=40, unit="%", in_miniature=not FULL_SIZE)


if __name__ == "__main__":
    main()
