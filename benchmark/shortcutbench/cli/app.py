"""The command's entry point: its subcommands, its log and its exit status."""

import atexit
import errno
import gc
import io
import logging
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from shortcutbench.cli import (
    audit,
    benchmark,
    compare,
    data,
    doctor,
    export,
    fit,
    plugins,
    score,
    starter,
    sweep,
)
from shortcutbench.cli.results import records, tables, ui
from shortcutbench.errors import InputError, StoreError
from shortcutbench.files import TEMPORARY, remove_abandoned
from shortcutbench.markup import escape_controls

BAD_INPUT = 2
UNUSABLE_PATH = {errno.EACCES, errno.EPERM, errno.EROFS, errno.EEXIST, errno.EISDIR, errno.ENOTDIR}
UNUSABLE_PATH |= {errno.ELOOP, errno.ENAMETOOLONG}
DISK_FULL = {errno.ENOSPC, errno.EDQUOT}

app = typer.Typer(
    help="Train and compare models that do not rely on shortcuts.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(fit.fit)
app.command()(starter.init)
app.command()(sweep.sweep)
app.command()(benchmark.benchmark)
app.command()(doctor.doctor)
app.command()(records.trials)
app.command()(tables.table)
app.command()(tables.report)
app.command()(audit.audit)
app.command()(export.pick)
app.command()(export.export)
app.command()(export.predict)
app.command()(score.score)
app.command()(compare.compare)
app.command()(records.archive)
app.command()(ui.ui)
app.command("list")(plugins.list_plugins)
app.command()(plugins.check)
app.command()(starter.schema)
app.add_typer(data.app, name="data")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"shortcutbench {version('shortcutbench')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    show_version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    remove_abandoned(TEMPORARY)


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        # Looked up each time, since the live display swaps the stream to print above itself.
        print(prefix + escape_controls(record.getMessage()), file=sys.stderr, flush=True)


def main(arguments: list[str] | None = None) -> None:
    # Collections walk every object of torch and MLflow, which takes seconds, at the exit too.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # The locale's encoding may lack the letters of a class or a group.
    for stream, errors in ((sys.stdout, "surrogateescape"), (sys.stderr, "backslashreplace")):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=errors)
    logger = logging.getLogger("shortcutbench")
    logger.handlers = [_StderrHandler()]
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        app(arguments, prog_name="bench")
    except InputError as error:
        logger.error("%s", error)
        sys.exit(BAD_INPUT)
    except StoreError as error:
        logger.error("%s. No finished work is lost: run the command again.", error)
        sys.exit(sweep.UNFINISHED)
    except OSError as error:
        if error.errno in UNUSABLE_PATH:
            logger.error("cannot use %s: %s. Choose another path.", error.filename, error.strerror)
            sys.exit(BAD_INPUT)
        if error.errno not in DISK_FULL:
            raise
        logger.error("the disk is full (%s). Free some space, and run the command again.", error)
        sys.exit(sweep.UNFINISHED)
