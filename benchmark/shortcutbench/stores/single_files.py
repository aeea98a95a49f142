"""Files that are whole by themselves, and the check of a store."""

from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from shortcutbench.addresses import address_of
from shortcutbench.errors import InputError, StoreError
from shortcutbench.files import atomic_file
from shortcutbench.stores.objects import Remote

REMEDY = (
    "Check that the bucket exists, and check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and "
    "AWS_ENDPOINT_URL."
)


def fetch_file(path: Path) -> bool:
    """Whether the store has it. If it does not, this machine's copy is left alone."""
    if not (remote := Remote.of(path)):
        return path.exists()
    with suppress(FileNotFoundError), atomic_file(path) as draft:
        remote.download(draft)
        return True
    return False


def publish_file(path: Path, is_patient: bool = True) -> None:
    if remote := Remote.of(path, is_patient):
        remote.write(path.read_bytes())


def withdraw_file(path: Path) -> None:
    path.unlink(missing_ok=True)
    if remote := Remote.of(path):
        remote.delete()


def check_store(folder: Path, waits: bool = False) -> None:
    """Write, read and delete an object. With `waits`, a store that is only away is waited for."""
    if not (probe := Remote.of(folder / f".probe-{uuid4().hex}", is_patient=False)):
        return
    if probe.lacks_bucket():  # Some servers would create it, misspelt or not.
        raise InputError(f"cannot use {address_of(folder)} (there is no such bucket). {REMEDY}")
    try:
        try:
            probe.write(b"probe")
        except StoreError as error:
            if error.is_refusal or not waits:
                raise
            Remote(probe.address).write(b"probe")
        is_read = Remote(probe.address, waits).read() == b"probe"
    except StoreError as error:
        problem = str(error).replace(f"/{probe.name}", "")
        raise InputError(f"{problem}. {REMEDY}") from None
    probe.delete()
    if not is_read:
        raise InputError(f"{probe.address} was written, but cannot be read. {REMEDY}")
