"""A CPT step in a text model beside a step of balanced sampling, for each efficient tuning.

The weights are random and the pairs invented, with lengths spread about as MNLI's are. Both
methods take the same batches. Name the models to time, or leave them out for both.
"""

import sys
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path

import peft
import torch
import transformers
from measure import Timing, interleaved, report
from torch.nn.functional import cross_entropy
from workloads import (
    DEVICE,
    ENDLESS,
    clock,
    planned,
    scratch,
    stepper,
    write_bert,
    write_pairs,
)

from shortcutbench_methods import CPTLoss

TINY = {"num_hidden_layers": 2, "hidden_size": 128, "num_attention_heads": 2}
MODELS = {"BERT-Tiny": TINY | {"intermediate_size": 512}, "BERT-Base": {}}
BATCH_AND_ROUNDS = {"BERT-Tiny": (32, 60), "BERT-Base": (32, 15) if DEVICE == "cuda" else (8, 3)}
TUNINGS = ("lora", "adalora", "adapter", "bitfit", "prompt", "prefix")
GROUPS, TOKENS, TARGET = 4, 64, 1.15


def in_the_engine(name: str, backbone: str, dataset: dict[str, object], tuning: str) -> None:
    batch_size, rounds = BATCH_AND_ROUNDS[name]
    model = {"backbone": backbone, "max_length": 128, "tuning": tuning}
    train = ENDLESS | {"batch_size": batch_size, "optimizer": "adamw", "lr": 3e-4}
    trial = partial(planned, dataset=dataset, model=model, train=train)
    steps = {method: stepper(trial(method=method)) for method in ("balanced", "cpt")}
    show(f"CPT step with `{tuning}` on {name}", interleaved(steps, rounds, clock=clock))


def in_a_plain_loop(name: str, backbone: str) -> None:
    batch_size, rounds = BATCH_AND_ROUNDS[name]
    network = transformers.AutoModelForSequenceClassification.from_pretrained(
        backbone, use_kernels=False
    )
    lora = peft.LoraConfig(task_type="SEQ_CLS", r=16, lora_dropout=0.1)
    model = peft.get_peft_model(network, lora).to(DEVICE).train()
    optimizer, criterion = torch.optim.AdamW(model.parameters(), 3e-4), CPTLoss(model)
    groups = torch.arange(batch_size, device=DEVICE) % GROUPS
    batches = cycle(torch.randint(1000, (7, batch_size, TOKENS), device=DEVICE))

    def balanced() -> torch.Tensor:
        return cross_entropy(model(next(batches)).logits, groups % 2)

    def cpt() -> torch.Tensor:
        with criterion.recording():
            logits = model(next(batches)).logits
        return criterion(logits, groups % 2, groups)

    def step(loss: Callable[[], torch.Tensor]) -> None:
        loss().backward()
        optimizer.step()
        optimizer.zero_grad()

    steps = {loss.__name__: partial(step, loss) for loss in (balanced, cpt)}
    times = interleaved(steps, rounds, warm_up=2, clock=clock)
    show(f"`CPTLoss` in a plain loop, with peft's LoRA on {name}", times)


def show(what: str, times: dict[str, Timing]) -> None:
    ours, other = times["cpt"], times["balanced"]
    what = f"{what}: as a multiple of balanced sampling's"
    report(what, ours / other, f"{ours}; {other}", at_most=TARGET)


def main(folder: Path) -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    dataset = write_pairs(folder / "pairs.csv", 2000, classes=2) | {"attribute": "cue"}
    for name in sys.argv[1:] or MODELS:
        backbone = write_bert(folder / name, **MODELS[name])
        for tuning in TUNINGS:
            in_the_engine(name, backbone, dataset, tuning)
        in_a_plain_loop(name, backbone)


if __name__ == "__main__":
    with scratch() as temporary:
        main(temporary)
