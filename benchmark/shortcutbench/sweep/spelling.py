"""Find misspelt names and keys in all of a sweep's runs, before any plugin is imported."""

from collections.abc import Collection, Iterator, Sequence

from shortcutbench import registry
from shortcutbench.errors import InputError, suggest
from shortcutbench.plugin_file import PluginFile
from shortcutbench.settings import Settings
from shortcutbench.sweep.declared import Keys, keys_by_name, keys_of_class
from shortcutbench.sweep.reading import PLUGIN_BLOCKS
from shortcutbench.sweep.resources import Resources
from shortcutbench.sweep.run_settings import ModelKeys, RunKeys
from shortcutbench.sweep.tree import Block, Node, Place, Value, blocks_at
from shortcutbench.train.recipe import Recipe
from shortcutbench.train.sampler import Sampler

ENGINE_BLOCKS: dict[str, type[Settings]] = {
    "": RunKeys,
    "model": ModelKeys,
    "train": Recipe,
    "train.sampler": Sampler,
    "resources": Resources,
}


def check_spelling(tree: Node, plugin_files: Sequence[PluginFile]) -> None:
    for path, settings in ENGINE_BLOCKS.items():
        for block in blocks_at(tree, path):
            check_keys(block, path, settings.model_fields)
    in_files = [keys_by_name(file.text) for file in plugin_files]
    for path, kind in PLUGIN_BLOCKS.items():
        _check_plugin_blocks(blocks_at(tree, path), path, kind, in_files)


def check_keys(block: Block, path: str, known: Collection[str]) -> None:
    for key, node in _given(block):
        if key not in known:
            dotted = f"{path}.{key}".removeprefix(".")
            parent, _, child = key.partition(".")
            remedy = f"Write {child} under {parent}." if parent in known else suggest(key, known)
            raise node.place.error(f"{dotted}: unknown key. {remedy}")


def _check_plugin_blocks(
    blocks: list[Block], path: str, kind: registry.Kind, in_files: list[dict[str, Keys | None]]
) -> None:
    """A key is misspelt if none of the plugins that it is laid over has it."""
    declared: dict[str, Keys | None] = {}
    users: dict[tuple[Place, str], dict[str, Node]] = {}
    for block in blocks:
        name = str(block.value("name") or "")
        if name not in declared:
            try:
                declared[name] = _declared(kind, name, in_files) if name else None
            except InputError as error:
                raise block.place.error(f"{path}: {error}") from error
        for key, node in _given(block):
            if key != "name":
                users.setdefault((node.place, key), {})[name] = node
    for (place, key), nodes in users.items():
        certain = {name: keys for name in nodes if (keys := declared[name]) is not None}
        known = set[str]().union(*certain.values())
        if len(certain) == len(nodes) and key not in known:
            raise place.error(
                f"{path}.{key}: unknown key for {', '.join(nodes)}. {suggest(key, known)}"
            )
        for name, keys in certain.items():
            _check_nested(nodes[name], f"{path}.{key}", keys.get(key))


def _check_nested(node: Node, path: str, keys: Keys | None) -> None:
    if keys is None:
        return
    for block in blocks_at(node, ""):
        check_keys(block, path, keys)
        for key, child in _given(block):
            _check_nested(child, f"{path}.{key}", keys[key])


def _declared(
    kind: registry.Kind, name: str, in_files: list[dict[str, Keys | None]]
) -> Keys | None:
    if name in registry.installed(kind) or not in_files:
        entry = registry.entry_point(kind, name)
        return keys_of_class(entry.module, entry.attr or "")
    found = [file[name] for file in in_files if name in file]
    return found[0] if len(found) == 1 else None


def _given(block: Block) -> Iterator[tuple[str, Node]]:
    return ((key, node) for key, node in block.entries.items() if node != Value(node.place, None))
