"""Errors that are shown as one message, without a traceback and without secrets."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

LOGIN = re.compile(r"(:/+)(?:[^/]*|[^/]*:.*)@")
"""What precedes the host in an address, even one that was taken for a path and lost a slash."""
QUERY_VALUE = re.compile(r"([?&;](?!(?:id|dl)=)[\w.%-]+=)[^&;'\"`)]+")
"""Any may be a token, but for those in the public addresses of datasets."""


def hide_secrets(text: str) -> str:
    """Put *** for the logins and the query values of the addresses in a text."""

    def hide(word: re.Match[str]) -> str:
        address = LOGIN.sub(r"\1***@", word[0]) if "@" in word[0] else word[0]
        path, mark, query = address.partition("?")
        return path + QUERY_VALUE.sub(r"\1***", mark + query) if "/" in path else address

    return re.sub(r"\S+", hide, text)


class InputError(Exception):
    """Something that the user can correct. The message names the place, value and remedy."""

    def __init__(self, *parts: str) -> None:
        super().__init__(*map(hide_secrets, parts))


class SettingError(InputError):
    """A bad setting, given by its dotted path. The sweep adds the file and line."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(path, problem)
        self.path, self.problem = self.args

    def __str__(self) -> str:
        return f"{self.path}: {self.problem}"


class StoreError(Exception):
    """An object store has stayed away, or has refused a request."""

    def __init__(self, message: str, is_refusal: bool = False) -> None:
        super().__init__(hide_secrets(message))
        self.is_refusal = is_refusal


class DivergedError(Exception):
    """Training reached a loss, gradient or output that is not finite."""


@contextmanager
def error_prefix(parent: str) -> Iterator[None]:
    """Blame the setting `parent`, or the child that it names, for bad input found in the block."""
    try:
        yield
    except SettingError as error:
        raise SettingError(f"{parent}.{error.path}", error.problem) from error
    except InputError as error:
        raise SettingError(parent, str(error)) from error


@contextmanager
def explained(problem: str, remedy: str, *kinds: type[Exception]) -> Iterator[None]:
    """Report a library's or a plugin's errors, or only those of these kinds, as bad input."""
    try:
        yield
    except InputError:
        raise
    except kinds or Exception as error:  # noqa: B030
        raise InputError(f"{problem} ({summarize(error)}). {remedy}") from error


def suggest(wrong: str, known: Iterable[str], max_listed: int = 80) -> str:
    """A sentence that offers the nearest known name, or else all of them."""
    names = sorted(known)
    if close := get_close_matches(wrong.lower(), names, n=1):
        return f"Did you mean {close[0]!r}?"
    if not names:
        return "Remove it."
    if len(names) > max_listed:
        return "Check its spelling."
    return f"Choose from: {', '.join(names)}."


def summarize(error: BaseException) -> str:
    """An exception's type and the first line of its message."""
    first_line = hide_secrets(str(error).strip().partition("\n")[0])
    return f"{type(error).__name__}: {first_line}" if first_line else type(error).__name__
