"""The Markdown that MLflow shows with an experiment, and with each of its runs."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from shortcutbench.addresses import address_of
from shortcutbench.hashing import digest
from shortcutbench.markup import escape_controls, escape_markdown
from shortcutbench.records.formats import Manifest, Result, Status, TrialInfo
from shortcutbench.records.warnings import all_warnings
from shortcutbench.tracking.views import COMPARE, criterion, headline_metrics, runs_route

DESCRIPTION = "mlflow.note.content"
DIGEST = "description_digest"
"""A tag that tells our own description from one that a user has edited."""
MAX_LENGTH = 5000
MAX_WARNINGS = 10
MAX_NAMED_GROUPS = 12


def description_tags(text: str, tags: Mapping[str, str]) -> dict[str, str]:
    """Those to set, given the present ones."""
    text, present = text[:MAX_LENGTH], tags.get(DESCRIPTION)
    is_edited = present is not None and digest(present) != tags.get(DIGEST)
    return {} if is_edited or text == present else {DESCRIPTION: text, DIGEST: digest(text)}


def describe_experiment(manifest: Manifest, experiment: str) -> str:
    infos = [*manifest.trials.values()]
    info = infos[0]
    order = escape_markdown(criterion(info)[0])
    groups = escape_markdown(", ".join(info.seen_groups[:MAX_NAMED_GROUPS]))
    groups += ", ..." * (len(info.seen_groups) > MAX_NAMED_GROUPS)
    lines = [
        f"Each run is one trial. [Rank the runs]({runs_route(experiment)}) by {order}, or "
        f"[chart the means over seeds]({runs_route(experiment, COMPARE)}). Choose by val, and "
        "never by test. Back or a reload drops the columns, unless you press Override saved view.",
        "",
        f"- The headline metrics are {escape_markdown(', '.join(headline_metrics(info)))}. "
        "Accuracies are fractions.",
        "- `val.*` and `test.*` are at the step that validation selected, and `last.*` at the last "
        "step. `curves/*` follow the training.",
        "- `worst_group_acc` is the lowest accuracy of a group. `train_weighted_acc` weights the "
        "groups by their shares of the training split, `mean_group_acc` weights them equally, and "
        "`acc` counts every example once.",
        f"- `group_acc.*` has each group. Their order, as in a vector `c`, is: {groups}.",
        "- A run's own page has its reasons for doubt, and the command that exports its model.",
        "- `bench report` says which differences are larger than chance.",
    ]
    if len({own.validation_groups for own in infos}) > 1:
        lines.append(
            "- Runs with inferred or hidden groups have their own validation groups, so "
            "their val scores by group cannot be compared with the others."
        )
    return "\n".join(lines)


def describe_run(
    name: str, folder: Path, info: TrialInfo, status: Status, result: Result | None
) -> str:
    parts = [f"**{escape_markdown(name)}**"]
    if result and (selection := result.selections.get(info.first_rule)):
        step = selection.step
        resumed = f" It resumed from step {result.resumed_from_step}." * bool(
            result.resumed_from_step
        )
        parts[0] += f" finished, and validation selected step {step}.{resumed}"
        scores = {name: selection.metrics.get(name) for name in headline_metrics(info)}
        shown = (f"{name} {score:.3f}" for name, score in scores.items() if score is not None)
        parts.append(escape_markdown(", ".join(shown)))
        parts.append("To get this model, in the folder from which the sweep was run:")
        command = ["bench", "export", address_of(folder) or _portable(folder), "--trial", info.key]
        command += ["--select", info.first_rule]
        for key, path in info.locations.items():
            command += ["--plugin", _portable(Path(path))] * key.startswith("plugins.")
        parts.append(_code(shlex.join(command)))
    elif result:
        parts[0] += f" {status}, and has no model."
        parts.append(_code(result.error or "")[: MAX_LENGTH // 2])
    elif status == "running":
        parts[0] += " is running. Its curves are under Model metrics."
    else:
        parts[0] += " was stopped. Unless a search ended it, running the sweep again resumes it."
    warnings = all_warnings(info, result, info.first_rule) if result else info.warnings
    if warnings:
        listed = (f"- {escape_markdown(warning)}" for warning in warnings[::-1][:MAX_WARNINGS])
        parts += ["Reasons for doubt:", "\n".join(listed)]
    elif status == "finished":
        parts.append("No reason for doubt was found.")
    return "\n\n".join(parts)


def _portable(path: Path) -> str:
    """Relative if it is in the working folder, so that the command still works after a move."""
    if not path.is_relative_to(Path.cwd()):
        return str(path)
    relative = str(path.relative_to(Path.cwd()))
    return f"./{relative}" if relative.startswith(("-", "~")) else relative


def _code(text: str) -> str:
    """Indented, since no text can end such a block early."""
    return "\n".join(f"    {line}" for line in escape_controls(text).split("\n"))
