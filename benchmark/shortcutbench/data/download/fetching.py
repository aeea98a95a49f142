"""Download single files."""

import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from filelock import FileLock

from shortcutbench.data.download.checksums import check_sha256
from shortcutbench.errors import InputError, hide_secrets, summarize
from shortcutbench.files import is_own, scratch_folder

logger = logging.getLogger(__name__)

_may_download = ContextVar("may_download", default=True)


@contextmanager
def without_downloads() -> Iterator[None]:
    """Inside it, a dataset that lacks a file raises an `InputError` instead of fetching it."""
    token = _may_download.set(False)
    try:
        yield
    finally:
        _may_download.reset(token)


def fetch(url: str, draft: Path, target: Path) -> None:
    """Write `draft`. If that fails, what has arrived waits beside `target` for the next command."""
    from shortcutbench.data.download.transfer import Transfer

    with ExitStack() as stack:
        folder = _claim_part(target, stack) or stack.enter_context(scratch_folder(draft.parent))
        transfer = Transfer(url, folder)
        try:
            transfer.run()
            transfer.file.replace(draft)
        except OSError as error:
            kept = f" Run the command again to go on from the {transfer.size:,} bytes in {folder}."
            advice = kept if transfer.can_resume() and folder == _part_of(target) else ""
            # Without its cause, whose traceback may hold a token.
            raise InputError(f"the download failed ({summarize(error)}).{advice}") from None
        finally:
            if not transfer.can_resume():
                shutil.rmtree(folder, ignore_errors=True)


def _part_of(target: Path) -> Path:
    return target.with_name(f".{target.name}.part")


def _claim_part(target: Path, stack: ExitStack) -> Path | None:
    """The folder of the target's unfinished download, unless another command or user has it."""
    folder = _part_of(target)
    with suppress(OSError):  # Such as the timeout on a lock that is held.
        folder.mkdir(mode=0o700, exist_ok=True)
        if is_own(folder) and not folder.is_symlink():
            stack.enter_context(FileLock(folder / "lock", timeout=0))
            return folder
    return None


def fetch_checked(
    urls: Sequence[str], target: Path, check: Callable[[Path], object], sha256: str | None
) -> None:
    """Try each address in turn. `target` appears only once `check` has raised no `InputError`."""
    if not _may_download.get():
        raise InputError(f"there is no file {target}. `bench data get` downloads it.")
    causes = []
    for url in urls:
        logger.info("fetching %s", hide_secrets(url))
        with scratch_folder(target.parent) as scratch:
            draft = scratch / target.name
            try:
                fetch(url, draft, target)
                check_sha256(draft, sha256)
                check(draft)
            except InputError as error:
                causes.append(f"  {url}: {str(error).replace(str(draft), draft.name)}")
            else:
                draft.replace(target)
                return
    steps = f"Download the file by hand, and save it as {target}."
    raise InputError("\n".join([f"could not get {target.name}.", *causes, steps]))
