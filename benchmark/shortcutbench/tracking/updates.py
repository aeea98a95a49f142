"""What a run lacks of its trial's record: settings, curves, final metrics and files."""

import re
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache

from shortcutbench.hashing import digest
from shortcutbench.records.flat import show
from shortcutbench.records.formats import Result, Status, TrialInfo
from shortcutbench.records.record import CONFIG, HISTORY, PREDICTIONS, RESULT, Record
from shortcutbench.tracking.runs import Point, Run, Update, milliseconds

RUN_STATUS = {"finished": "FINISHED", "failed": "FAILED", "diverged": "FAILED", "stopped": "KILLED"}
NOTHING_LOGGED, SETTINGS_LOGGED = -2, -1
"""A run's `mirrored_step` before its first history row, which can be at step 0."""
MAX_GROUPS = 100
"""With more, the groups' numbers are only in a run's artifacts: each metric costs a row a step."""
MAX_NAME_LENGTH = 250


def missing_from(run: Run, record: Record, status: Status, result: Result | None) -> Update:
    update, run_status = Update(), RUN_STATUS.get(status, "RUNNING")
    is_rescored = run.tags.get("rescored", "None") != str(result and result.rescored)
    if run.status == run_status != "RUNNING" and not is_rescored:
        return update
    if result and record.damaged_file():  # The sweep names it, and trains it again.
        return update
    _note_progress(update, run, record)
    if run_status != "RUNNING":
        _note_end(update, record, status, result)
    elif run.status != "RUNNING":  # A stopped trial has resumed.
        update.status = run_status
    return update


def _note_progress(update: Update, run: Run, record: Record) -> None:
    done = int(run.tags.get("mirrored_step", NOTHING_LOGGED))
    rows = [row for row in record.history() if row["step"] > done]
    if done < SETTINGS_LOGGED:
        update.params = {_legal(k): show(v) for k, v in record.info.config.flat.items()}
        update.texts[CONFIG] = record.info.model_dump_json(indent=1)
    for row in rows:
        # Apart from the final metrics, since MLflow sums up a curve by its last point.
        curves = {
            f"curves/{name}": value
            for name, value in row.items()
            if name not in ("step", "time") and ".group_size." not in name
        }
        update.points += _points(record.info, curves, row["time"], row["step"])
    step = rows[-1]["step"] if rows else max(done, SETTINGS_LOGGED)
    update.tags["mirrored_step"] = str(step)


def _note_end(update: Update, record: Record, status: str, result: Result | None) -> None:
    update.tags["status"], update.status = status, RUN_STATUS[status]
    update.ended = milliseconds(result.ended if result else time.time())
    if not result:
        return
    numbers = result.numbers(record.info.first_rule)
    update.points += _points(record.info, numbers, result.rescored or result.ended, step=0)
    optional = {"rescored": result.rescored, "error": result.error}
    update.tags |= {name: str(value) for name, value in optional.items() if value}
    if _groups_left_out(record.info):
        update.tags["group_metrics"] = f"in the artifacts {RESULT} and {HISTORY}"
    # Metrics lose their nulls and their names' spelling, so tables are made from these.
    files = (record.file(name) for name in (RESULT, PREDICTIONS, HISTORY))
    update.files = [path for path in files if path.exists()]


def _points(
    info: TrialInfo, values: Mapping[str, float | None], seconds: float, step: int
) -> list[Point]:
    """Stamped with the record's own times, so that MLflow drops a point that is sent twice."""
    left_out, stamp = _groups_left_out(info), milliseconds(seconds)
    return [
        (_legal(name), value, stamp, step)
        for name, value in values.items()
        if value is not None and not (left_out and _group_in(name, info.splits) in left_out)
    ]


def _groups_left_out(info: TrialInfo) -> set[str]:
    sets = (info.groups, info.evaluation_groups, info.inferred_groups)
    return {group for groups in sets if len(groups) > MAX_GROUPS for group in groups}


def _group_in(name: str, splits: Sequence[str]) -> str | None:
    """What follows the metric in [RULE.]SPLIT.METRIC.GROUP. A group's name may hold dots."""
    parts = name.removeprefix("curves/").split(".")
    return next((".".join(parts[n + 2 :]) for n, part in enumerate(parts) if part in splits), None)


@lru_cache(maxsize=4096)
def _legal(name: str) -> str:
    """Spell out the characters that MLflow refuses, which group names may hold."""
    prefix = "curves/" if name.startswith("curves/") else ""
    escaped = re.sub(r"[^\w .-]", lambda m: f"_x{ord(m[0]):x}_", name.removeprefix(prefix))
    if len(legal := prefix + escaped) <= MAX_NAME_LENGTH:
        return legal
    ending = f"-{digest(name)}"  # Long names may differ only in what is cut off.
    return legal[: MAX_NAME_LENGTH - len(ending)] + ending
