from collections.abc import Iterable
from pathlib import Path
from typing import Any

import transformers
from safetensors.torch import load_file, save_file
from torch import nn
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR, get_last_checkpoint

from shortcutbench_methods.own_loop.criterion import Criterion

STATE_FILE = "criterion.safetensors"


class RobustTrainer(transformers.Trainer):  # type: ignore[misc]
    """transformers' Trainer, with one of this package's losses, one of its samplers, or both.

    The training examples need the loss's `column`: `group`, or for logit adjustment by attribute,
    `attribute`. Evaluation is unchanged. Checkpoints hold the loss's state.
    """

    def __init__(
        self,
        *args: Any,
        criterion: Criterion | None = None,
        sampler: Iterable[int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.criterion, self.sampler = criterion, sampler
        self._column = criterion.column if criterion else None
        if criterion is None:
            return
        if self.compute_loss_func or self.args.label_smoothing_factor:
            raise ValueError("the criterion would replace compute_loss_func and label smoothing")
        self.loss_is_scaled_for_ga = False  # So that accumulated batches are averaged.
        if criterion.state_dict():
            self.add_callback(_SaveState(criterion))

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        folder = resume_from_checkpoint
        folder = get_last_checkpoint(self.args.output_dir) if folder is True else folder
        if folder and self.criterion and Path(folder, STATE_FILE).exists():
            self.criterion.load_state_dict(load_file(Path(folder, STATE_FILE)))
        return super().train(resume_from_checkpoint, *args, **kwargs)

    def compute_loss(
        self, model: nn.Module, inputs: Any, return_outputs: bool = False, **kwargs: Any
    ) -> Any:
        if self.criterion is None or not model.training:
            return super().compute_loss(model, inputs, return_outputs, **kwargs)
        needed = ["labels", *filter(None, [self._column])]
        if missing := [name for name in needed if name not in inputs]:
            raise ValueError(
                f"a batch has no {missing[0]!r}, only {', '.join(inputs)}. Add that column to the "
                "training examples, and keep it in the data collator"
            )
        with self.criterion.recording():
            outputs = model(**{name: inputs[name] for name in inputs if name not in needed})
        logits = outputs["logits"] if isinstance(outputs, dict) else outputs
        loss = self.criterion(logits, *(inputs[name] for name in needed))
        return (loss, outputs) if return_outputs else loss

    def prediction_step(self, model: nn.Module, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        inputs = {name: inputs[name] for name in inputs if name != self._column}
        return super().prediction_step(model, inputs, *args, **kwargs)

    def _get_train_sampler(self, *args: Any, **kwargs: Any) -> Any:
        if self.sampler is None:
            return super()._get_train_sampler(*args, **kwargs)
        return self.sampler

    def _set_signature_columns_if_needed(self) -> None:
        """Trainer drops the columns that the model does not take."""
        super()._set_signature_columns_if_needed()
        if self._column and self._column not in self._signature_columns:
            self._signature_columns.append(self._column)


class _SaveState(transformers.TrainerCallback):  # type: ignore[misc]
    def __init__(self, criterion: Criterion) -> None:
        self._criterion = criterion

    def on_save(self, args: Any, state: Any, *_: Any, **__: Any) -> None:
        folder = Path(args.output_dir, f"{PREFIX_CHECKPOINT_DIR}-{state.global_step}")
        if args.should_save and folder.is_dir():
            save_file(self._criterion.state_dict(), folder / STATE_FILE)
