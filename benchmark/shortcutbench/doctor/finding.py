from typing import NamedTuple


class Diagnosis(NamedTuple):
    subject: str
    observed: str
    remedy: str = ""
    """Given if something is wrong."""
    is_fatal: bool = True
    """If not, sweeps still run, but slower or with a restriction."""

    @property
    def status(self) -> str:
        return "ok" if not self.remedy else "FAILED" if self.is_fatal else "note"
