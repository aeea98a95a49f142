"""The stages that a trial needs, and those among them that are training runs themselves."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file

from shortcutbench.cost import Cost
from shortcutbench.data.loading import known_data, load_planned, true_data
from shortcutbench.data.splits import Data, DataCard
from shortcutbench.errors import InputError
from shortcutbench.stage import Context, Stage, write_cost
from shortcutbench.stores.single_files import fetch_file, publish_file, withdraw_file
from shortcutbench.train.loop import Loop, StageOutputs
from shortcutbench.train.sources.assignment import Assignment
from shortcutbench.train.sources.base import GroupSource
from shortcutbench.train.trial import Trial

OUTPUTS = "outputs.safetensors"
WEIGHTS = "weights.safetensors"


@dataclass(frozen=True)
class EarlierRunStage(Stage):
    """Stores the last step's weights, its logits on the training split and its other outputs."""

    trial: Trial

    kind = "earlier_runs"
    version = 2

    @property
    def label(self) -> str:
        trial = self.trial
        return f"earlier run of {trial.method.name} on {trial.dataset.name}, seed {trial.seed}"

    @property
    def needs(self) -> tuple[Stage, ...]:
        return stages_of(self.trial)

    def identity(self) -> dict[str, Any]:
        return self.trial.identity()

    def build(self, context: Context) -> None:
        checkpoint = self.folder.with_suffix(".checkpoint")
        with self.drafting() as draft:
            if draft:
                fetch_file(checkpoint)
                publish = partial(publish_file, checkpoint, is_patient=False)
                with (cost := Cost()).measuring(context.device):
                    loop = start_loop(self.trial, context.device)
                    loop.run_resumably(
                        checkpoint, replace(context, cost=cost, on_checkpoint=publish)
                    )
                    self.store(loop, draft)
                write_cost(draft, cost)
                if checkpoint.exists():
                    withdraw_file(checkpoint)

    def store(self, loop: Loop, folder: Path) -> None:
        save_file(loop.outputs(), folder / OUTPUTS)
        save_file(loop.model.trained_state(), folder / WEIGHTS)


@dataclass(frozen=True)
class GroupsStage(EarlierRunStage):
    """A source's run. It stores the attributes that it assigned, and what it said of them."""

    kind = "groups"
    version = 1

    @property
    def label(self) -> str:
        trial = self.trial
        return f"groups of {trial.dataset.name} by {trial.method.name}, seed {trial.seed}"

    def store(self, loop: Loop, folder: Path) -> None:
        assigned, score = loop.assign()
        source = self.trial.method
        assert isinstance(source, GroupSource)
        Assignment.checked(source, loop.data, assigned, score, loop.trainer).write(folder)


def stages_of(trial: Trial) -> tuple[Stage, ...]:
    return (trial.inputs, *_groups_stages(trial), *_earlier_stages(trial).values())


def all_stages_of(trial: Trial) -> list[Stage]:
    """With those that they need in turn, each once."""

    def walk(stages: Iterable[Stage]) -> Iterator[Stage]:
        for stage in stages:
            yield from (stage, *walk(stage.needs))

    return [*{stage.key: stage for stage in walk(stages_of(trial))}.values()]


def assignment_of(trial: Trial) -> Assignment | None:
    """That of the source's best candidate. The trial's stages must be done."""
    found = [Assignment.read(stage.folder) for stage in _groups_stages(trial)]
    return max(found, key=lambda assignment: assignment.rank_key, default=None)


def data_of(trial: Trial) -> tuple[Data, Data]:
    """With its true groups, and as training and selection see it."""
    true = true_data(trial.dataset, load_planned(trial.dataset, trial.card.fingerprint))
    known, assignment = known_data(trial.dataset, true), assignment_of(trial)
    return true, assignment.applied_to(known) if assignment else known


def start_loop(trial: Trial, device: str) -> Loop:
    """A loop at step 0. The trial's stages must be done."""
    outputs, weights = {}, None
    declared = trial.method.stages()
    for name, stage in _earlier_stages(trial).items():
        outputs[name] = load_file(stage.folder / OUTPUTS, device)
        if declared[name].continued:
            weights = load_file(stage.folder / WEIGHTS)
    _, seen = data_of(trial)
    return Loop(_resolved(trial, seen.card), seen, device, StageOutputs(outputs, weights))


def _resolved(trial: Trial, card: DataCard) -> Trial:
    """For the groups that the source really gave, some of which may be small or empty."""
    if not (trial.inference and trial.unresolved):
        return trial
    try:
        return replace(trial, card=card, method=trial.unresolved.resolve(card))
    except InputError as error:
        sizes = ", ".join(f"{name} {size:,}" for name, size in card.group_sizes["train"].items())
        source = trial.inference.source.name
        raise InputError(f"{source} gave the training groups {sizes:.300}. {error}") from error


def _earlier_stages(trial: Trial) -> dict[str, EarlierRunStage]:
    return {name: EarlierRunStage(trial.cache, run) for name, run in trial.earlier_runs.items()}


def _groups_stages(trial: Trial) -> list[GroupsStage]:
    runs = trial.inference.runs if trial.inference else ()
    return [GroupsStage(trial.cache, run) for run in runs]
