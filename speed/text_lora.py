"""LoRA on BERT-Base and MNLI: our training loop beside transformers' Trainer with peft.

Both take the same batches of 32, in turns, at the same precision. Pass KEY=VALUE overrides as for
`bench sweep --set`, such as dataset.root=FOLDER. With --offline, the weights are random and the
pairs are invented.
"""

import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import peft
import torch
import transformers
from measure import Timing, report
from workloads import DEVICE, MINIATURE, ON_GPU, clock, scratch, write_bert, write_pairs

from shortcutbench.config.sweep_file import read_sweep
from shortcutbench.inputs.tokens import load_tokenizer
from shortcutbench.models.backbones.pretrained import PretrainedSource
from shortcutbench.models.backbones.text import PADDING
from shortcutbench.sweep.machine import Machine
from shortcutbench.sweep.plan import Planner
from shortcutbench.testing.harness import build_stages
from shortcutbench.train.stages import start_loop
from shortcutbench.train.trial import Trial

SWEEP = Path(__file__).parent.parent / "sweeps" / "paper" / "curriculum_table13.yaml"
TARGET = 3 if ON_GPU else 1.6
WARM_UP_STEPS, TIMED_STEPS = (1, 2) if MINIATURE else (10, 100) if ON_GPU else (1, 7)
SMALL_BERT = {"num_hidden_layers": 2, "hidden_size": 24, "intermediate_size": 48}
STEPS = WARM_UP_STEPS + TIMED_STEPS


def invented(folder: Path) -> list[str]:
    """Overrides for a random BERT-Base and invented pairs."""
    backbone = write_bert(folder / "bert", **SMALL_BERT if MINIATURE else {})
    table = write_pairs(folder / "pairs.csv", 40 * STEPS, classes=3)
    return [f"dataset={json.dumps(table)}", f"model.backbone={backbone}"]


def planned_trial(folder: Path) -> Trial:
    overrides = [
        "dataset=mnli",
        "runs=[{method: erm}]",
        "seeds=[0]",
        # One step more than is run, so that no evaluation is timed.
        f"train={{steps: {STEPS + 1}, eval_every: {STEPS + 1}, lr: 3e-4, clip_norm: 1}}",
        f"train.precision={'bf16' if ON_GPU else 'fp32'}",
        *(invented(folder) if sys.argv[1:] == ["--offline"] else sys.argv[1:]),
    ]
    rows = read_sweep(SWEEP, overrides).rows
    (trial,) = Planner(Machine.detect()).plan("speed", rows).trials.values()
    return trial


def run_peer(trial: Trial, examples: list[dict[str, Any]], after_step: Callable[[], None]) -> None:
    class AfterStep(transformers.TrainerCallback):  # type: ignore[misc]
        def on_step_end(self, *_: Any, **__: Any) -> None:
            after_step()

    source, tuning, recipe = trial.model.backbone, trial.model.tuning.values(), trial.recipe
    assert isinstance(source, PretrainedSource)
    # On CUDA, transformers would otherwise download kernels.
    network = transformers.AutoModelForSequenceClassification.from_pretrained(
        source.folder, num_labels=len(trial.card.classes), use_kernels=False
    )
    lora = peft.LoraConfig(
        task_type="SEQ_CLS",
        r=tuning["rank"],
        lora_alpha=tuning["scale"],
        lora_dropout=tuning["dropout"],
    )
    with TemporaryDirectory() as output:
        arguments = transformers.TrainingArguments(
            output,
            max_steps=STEPS,
            per_device_train_batch_size=recipe.batch_size,
            train_sampling_strategy="sequential",
            learning_rate=recipe.lr,
            bf16=recipe.precision == "bf16",
            dataloader_pin_memory=ON_GPU,
            save_strategy="no",
            disable_tqdm=True,
        )
        trainer = transformers.Trainer(
            peft.get_peft_model(network, lora),
            arguments,
            data_collator=transformers.DataCollatorWithPadding(load_tokenizer(source)),
            train_dataset=examples,
            callbacks=[AfterStep()],
        )
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()


def tokenised(trial: Trial, rows: Any, labels: torch.Tensor) -> Iterator[dict[str, Any]]:
    for row, tokens in zip(rows, trial.inputs.open("train")[rows], strict=True):
        ids, segments = tokens[tokens[:, 0] != PADDING].T.tolist()
        yield {"input_ids": ids, "token_type_ids": segments, "label": int(labels[row])}


def main(folder: Path) -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    trial = planned_trial(folder)
    build_stages([trial.inputs], DEVICE)
    loop = start_loop(trial, DEVICE)
    steps, rows = loop.run(), loop.trainer.sample(0)[: STEPS * trial.recipe.batch_size]
    examples = [*tokenised(trial, rows, loop.trainer.train.labels)]
    marks = [clock()]

    def take_our_turn() -> None:
        marks.append(clock())
        next(steps)
        marks.append(clock())

    run_peer(trial, examples, take_our_turn)
    theirs, ours = (Timing(turns) for turns in np.diff(marks).reshape(-1, 2)[WARM_UP_STEPS:].T)
    lengths = np.reshape([len(example["input_ids"]) for example in examples], (STEPS, -1))
    report(
        f"LoRA on BERT-Base on a {'GPU' if ON_GPU else 'CPU'}: faster than `Trainer` with peft",
        theirs / ours,
        f"{ours}; {theirs}. Pairs average {lengths.mean():.0f} tokens, "
        f"and pad to {lengths.max(axis=1).mean():.0f}",
        at_least=TARGET,
        in_miniature=MINIATURE,
    )


if __name__ == "__main__":
    with scratch() as temporary:
        main(temporary)
