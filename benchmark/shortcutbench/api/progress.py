"""What a function that runs a sweep needs, where a command has its own log and exit status."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def like_a_command() -> Iterator[None]:
    """Show progress, and let Ctrl-C raise `KeyboardInterrupt` once the trials have stopped."""
    ours, handler = logging.getLogger("shortcutbench"), logging.StreamHandler()
    # The caller may have set up our logger, by giving it a level or a handler.
    if is_unset := not (ours.level or ours.handlers):
        ours.setLevel(logging.INFO)
        ours.addHandler(handler)
        ours.propagate = False
    try:
        yield
    except SystemExit as exit_:
        if exit_.code == 128 + signal.SIGINT:
            raise KeyboardInterrupt from None
        raise
    finally:
        if is_unset:
            ours.setLevel(logging.NOTSET)
            ours.removeHandler(handler)
            ours.propagate = True
