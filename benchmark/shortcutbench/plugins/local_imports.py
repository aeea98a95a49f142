"""A plugin file's key covers its own text alone, so it may import only what is installed.

Under `python -m` and in a notebook, Python itself would import the files beside it.
"""

import ast
import site
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import packages_distributions
from importlib.util import find_spec
from pathlib import Path

from shortcutbench.errors import InputError


def refuse_local_imports(path: Path, text: str) -> None:
    for line, name in _imports(text):
        if not name or any(_is_local(name, folder) for folder in {path.parent, Path.cwd()}):
            raise InputError(
                f"{path}, line {line}: it imports {name or 'a relative module'}. A plugin file "
                "cannot import the files beside it, since their edits would go unnoticed. Move "
                "that code into it, or make a package."
            )


def unpackaged_imports(text: str) -> set[str]:
    """What it imports from a checkout or from PYTHONPATH, which another machine would lack."""
    homes = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    specs = (find_spec(name) for _, name in _imports(text) if name)
    return {
        spec.name
        for spec in specs
        if spec and spec.has_location and not any(map(Path(str(spec.origin)).is_relative_to, homes))
    }


def _imports(text: str) -> Iterator[tuple[int, str]]:
    """Top-level names, also of the imports inside functions. A relative import has none."""
    with suppress(SyntaxError, ValueError):  # Running the file will meet these, and explain them.
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                yield from ((node.lineno, alias.name.partition(".")[0]) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.lineno, "" if node.level else (node.module or "").partition(".")[0]


def _is_local(name: str, folder: Path) -> bool:
    if not ((folder / f"{name}.py").is_file() or any((folder / name).glob("*.py"))):
        return False
    spec = find_spec(name)
    if spec is None:
        return True
    places = [spec.origin] if spec.has_location else spec.submodule_search_locations or []
    found = (folder / f"{name}.py", folder / name, folder / name / "__init__.py")
    return any(Path(str(place)) in found for place in places) and not _is_installed(name, folder)


def _is_installed(name: str, folder: Path) -> bool:
    """An editable install leaves a package's source where it is, and lists its folder or name."""
    listings = (file for own in site.getsitepackages() for file in Path(own).glob("*.pth"))
    is_listed = any(
        str(folder) in file.read_text(errors="replace").splitlines() for file in listings
    )
    return is_listed or name in packages_distributions()
