"""Which checks each kind of plugin gets, and their verdicts."""

import inspect
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Literal

from shortcutbench.contract import data, training
from shortcutbench.contract.rig import Rig
from shortcutbench.contract.subject import BreachError, NotApplicableError, Subject
from shortcutbench.errors import DivergedError, InputError, SettingError, summarize
from shortcutbench.registry import Kind, kind_of
from shortcutbench.settings import Plugin
from shortcutbench.sweep.reading import read_assignment
from shortcutbench.sweep.run_settings import RunReader
from shortcutbench.sweep.spelling import check_keys
from shortcutbench.sweep.tree import Block, Place, Value, lay_over, plain

Check = Callable[[Subject], None]

_OF_TRAINING: list[Check] = [
    training.trains,
    training.repeats,
    training.resumes,
    training.reloads,
    training.leaves_frozen_parts,
    training.allows_micro_batches,
    training.works_on_texts,
]
CHECKS: dict[Kind, list[Check]] = {
    "methods": [
        *_OF_TRAINING,
        training.survives_scarce_groups,
        training.declares_its_groups,
        training.has_a_valid_search_space,
    ],
    "tunings": [*_OF_TRAINING, training.gives_group_gradients, training.declares_its_encoder],
    "datasets": [
        data.loads,
        data.loads_the_same,
        data.has_distinct_ids,
        data.has_readable_inputs,
        data.can_be_scored,
    ],
    "selection_rules": [data.scores, data.prefers_higher_scores, data.declares_validation_groups],
}
"""The others build on each kind's first."""


@dataclass(frozen=True)
class Verdict:
    claim: str
    status: Literal["ok", "FAILED", "skipped"]
    cause: str = ""


def verdicts(subject: Subject) -> Iterator[Verdict]:
    first, *others = CHECKS[subject.kind]
    yield (verdict := judge(first, subject))
    if verdict.status == "ok":
        yield from (judge(check, subject) for check in others)


def judge(check: Check, subject: Subject) -> Verdict:
    claim = check.__doc__ or check.__name__
    try:
        check(subject)
    except NotApplicableError as reason:
        return Verdict(claim, "skipped", str(reason))
    except (BreachError, InputError, DivergedError) as error:
        return Verdict(claim, "FAILED", str(error))
    except (Exception, SystemExit) as error:  # From the plugin's own code.
        file = inspect.getfile(subject.plugin)
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        place = f" ({file}, line {frames[-1].lineno})" if frames else ""
        return Verdict(claim, "FAILED", summarize(error) + place)
    return Verdict(claim, "ok")


def subjects_of(
    plugins: Sequence[type[Plugin]], assignments: Sequence[str], rig: Rig
) -> list[Subject]:
    """Each plugin takes those of the `KEY=VALUE` settings that it has."""
    command = Place("bench check", Path.cwd())
    given = reduce(lay_over, map(read_assignment, assignments), Block(command, {}))
    check_keys(given, "", {key for plugin in plugins for key in plugin.model_fields})
    subjects = []
    for plugin in plugins:
        own = {key: node for key, node in given.entries.items() if key in plugin.model_fields}
        block = Block(command, own | {"name": Value(command, plugin.name)})
        try:
            read = RunReader().plugin(
                Block(command, {plugin.name: block}), plugin.name, kind_of(plugin)
            )
        except SettingError as error:
            key = error.path.removeprefix(f"{plugin.name}.")
            raise InputError(f"{error} Use --set {key}=VALUE.") from error
        settings = plain(Block(command, own))
        settings |= {key: getattr(read, key) for key in plugin.path_keys() & settings.keys()}
        subjects.append(Subject(plugin, settings, rig))
    return subjects
