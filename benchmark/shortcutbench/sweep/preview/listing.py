"""What a sweep would do, and what is done already."""

from shortcutbench.markup import markdown_table
from shortcutbench.records.folder import SweepFolder
from shortcutbench.sweep.jobs import Job
from shortcutbench.sweep.schedule import Schedule


def list_work(work: Schedule, folder: SweepFolder) -> str:
    """Every stage and trial, with the resources of those that would run."""
    jobs = {job.key: job for job in (*work.stages, *work.trials)}
    stages = [
        _line(
            s.key, f"stage: {s.label}", "finished" if s.is_published else "pending", jobs.get(s.key)
        )
        for s in work.all_stages
    ]
    trials = [
        _line(key, name, folder.record(key).status(), jobs.get(key))
        for key, name in work.names.items()
    ]
    return markdown_table(stages + trials)


def _line(key: str, name: str, status: str, job: Job | None) -> dict[str, str]:
    request = f"{job.request.cpus:g} CPU, {job.request.gpus:g} GPU" if job else ""
    return {"Key": key, "Status": status, "Work": name, "Would run on": request}
