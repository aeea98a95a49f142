"""The lines of a text file, gzipped or not."""

import gzip
import zlib
from pathlib import Path
from typing import Any

import chardet
import pyarrow as pa
import pyarrow.compute as pc

from shortcutbench.errors import InputError, summarize
from shortcutbench.preprocessing.warnings import warn

MAX_TEXT_BYTES = 2**32
"""Counted after unpacking, since a small gzip file can otherwise fill the memory."""
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252")
"""A table has too few letters to tell further code pages apart: São Paulo would pass for Czech."""


def read_lines(path: Path) -> Any:
    """As an Arrow array. Only a line feed ends a line, since texts may hold any other character."""
    text = _decoded(_read_bytes(path), path)
    # Excel for the Mac ends its lines with a carriage return.
    ending = "\n" if "\n" in text else "\r"
    lines = pc.split_pattern(pa.array([text], pa.large_string()), ending).values
    lines = pc.utf8_rtrim(lines, "\r") if "\r" in text else lines
    if "\ufeff" in text:
        return pc.replace_substring_regex(lines, "^\ufeff", "", max_replacements=1)
    return lines


def _read_bytes(path: Path) -> bytearray:
    content = bytearray()
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            while part := file.read(2**24):
                content += part
                if len(content) > MAX_TEXT_BYTES:
                    limit = f"{MAX_TEXT_BYTES >> 30} GiB"
                    raise InputError(f"{path}: a table can hold {limit} of text. Use a part of it.")
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(
            f"{path} is not a complete gzip file ({summarize(error)}). Restore it."
        ) from error
    return content


def _decoded(content: bytearray, path: Path) -> str:
    if content.isascii() and b"\0" not in content:  # UTF-16 has zeros.
        return content.decode("ascii")
    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=ENCODINGS)
    if (encoding := found["encoding"] or "utf-8") == "Windows-1252":
        warn("%s is read as %s. If that garbles it, save it as UTF-8.", path, encoding)
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not {encoding}. Save it as UTF-8.") from error
