"""The keys that a plugin declares, read from its source, since importing it means importing torch.

They serve only to refuse a misspelt key early. Where the source leaves any doubt the answer is
None, and the check waits for the real class.
"""

import ast
from collections.abc import Iterator
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from shortcutbench.settings import Plugin, Settings

Keys = dict[str, "Keys | None"]
"""Each key, with its own keys if it holds a block of settings."""


def keys_of_class(module: str, name: str) -> Keys | None:
    if module == Settings.__module__:
        return {} if name in (Settings.__name__, Plugin.__name__) else None
    return _keys(_syntax(module), name)


def keys_by_name(source: str) -> dict[str, Keys | None]:
    """For each plugin that a file's text names outright."""
    syntax = _parse(source)
    found: dict[str, Keys | None] = {}
    for node in syntax.body:
        for statement in node.body if isinstance(node, ast.ClassDef) else ():
            match statement:
                case ast.Assign([ast.Name("name")], ast.Constant(str(name))):
                    assert isinstance(node, ast.ClassDef)
                    found[name] = None if name in found else _keys(syntax, node.name)
    return found


def _keys(syntax: ast.Module, name: str) -> Keys | None:
    match list(_definitions(syntax, name)):
        case [(str(module), str(original))]:
            return keys_of_class(module, original)
        case [ast.ClassDef(bases=[_, *_], keywords=[], decorator_list=[]) as node]:
            return _class_keys(syntax, node)
    return None


def _class_keys(syntax: ast.Module, node: ast.ClassDef) -> Keys | None:
    keys: Keys = {}
    for base in reversed(node.bases):
        inherited = _keys(syntax, base.id) if isinstance(base, ast.Name) else None
        if inherited is None:
            return None
        keys |= inherited
    for statement in node.body:
        match statement:
            case ast.AnnAssign(ast.Name(key), annotation):
                if not (key.startswith("_") or "ClassVar" in ast.unparse(annotation)):
                    keys[key] = _block_keys(syntax, annotation)
            case ast.FunctionDef(name="parse") | ast.If() | ast.Try():
                return None
    return keys


def _block_keys(syntax: ast.Module, annotation: ast.expr) -> Keys | None:
    match annotation:
        case ast.Name(name) | ast.BinOp(ast.Name(name), ast.BitOr(), ast.Constant(None)):
            return _keys(syntax, name)
    return None


def _definitions(syntax: ast.Module, name: str) -> Iterator[ast.AST | tuple[str, str]]:
    """Whatever binds a name in a module. An import gives its module and the name there."""
    for node in syntax.body:
        # The package's lazy names are imported under `if TYPE_CHECKING`.
        for statement in [*node.body, *node.orelse] if isinstance(node, ast.If) else [node]:
            match statement:
                case ast.ImportFrom(str(module), aliases, 0):
                    yield from ((module, a.name) for a in aliases if (a.asname or a.name) == name)
                case ast.ClassDef(bound) | ast.Assign([ast.Name(bound)]) if bound == name:
                    yield statement


@cache
def _syntax(module: str) -> ast.Module:
    """Found by hand, since `find_spec` would import the packages above the module."""
    top, *below = module.split(".")
    spec = find_spec(top)
    for part in below:
        folders = spec and spec.submodule_search_locations
        spec = PathFinder.find_spec(part, list(folders)) if folders else None
    if spec and spec.origin and spec.origin.endswith(".py"):
        return _parse(Path(spec.origin).read_bytes())
    return _parse("")


def _parse(source: str | bytes) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):  # Importing the plugin will meet the fault, and explain it.
        return ast.Module([], [])
