"""`bench check`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shortcutbench.cli.options import PluginFiles, use_plugins
from shortcutbench.errors import InputError, suggest

if TYPE_CHECKING:
    from shortcutbench.settings import Plugin

FAILED = 1

logger = logging.getLogger(__name__)


def check(
    plugin: Annotated[
        str,
        typer.Argument(
            metavar="NAME|FILE",
            help="A method, tuning, dataset or selection rule, or a .py file of them.",
        ),
    ],
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="One of its settings. Repeatable."),
    ] = None,
    plugins: PluginFiles = None,
) -> None:
    """Check that a plugin keeps the contract, on tiny models and without downloads."""
    use_plugins(plugins)
    found = _find(plugin)

    from shortcutbench.contract.rig import Rig
    from shortcutbench.contract.suite import subjects_of, verdicts

    failures = 0
    with Rig() as rig:
        for subject in subjects_of(found, assignments or [], rig):
            print(subject.title)
            for verdict in verdicts(subject):
                cause = f": {verdict.cause}" if verdict.cause else ""
                print(f"  {verdict.status:<8}{verdict.claim}{cause}", flush=True)
                failures += verdict.status == "FAILED"
    if failures:
        logger.error("%d %s failed.", failures, "check" if failures == 1 else "checks")
        raise typer.Exit(FAILED)


def _find(reference: str) -> list["type[Plugin]"]:
    from shortcutbench import registry

    if Path(reference).suffix or len(Path(reference).parts) > 1:
        return registry.use_file(reference)
    kinds = [kind for kind in registry.BASES if reference in registry.names(kind)]
    if not kinds:
        known = {name for kind in registry.BASES for name in registry.names(kind)}
        raise InputError(
            f"no plugin is named {reference!r}, and a plugin file's name ends in .py. "
            f"{suggest(reference, known)}"
        )
    return [registry.load(kind, reference) for kind in kinds]
