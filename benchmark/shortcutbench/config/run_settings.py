"""Validate one run's settings, once its axes are gone. Nothing is loaded or downloaded here."""

from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

from pydantic import BeforeValidator, Field, PositiveInt, StrictInt

from shortcutbench.config.resources import Resources
from shortcutbench.config.tree import Block, Location, Node, Value, to_python
from shortcutbench.errors import InputError, SettingError, error_prefix, suggest
from shortcutbench.evaluate.selection import Rule, find_rule
from shortcutbench.files import absolute
from shortcutbench.plugins import registry
from shortcutbench.settings import Settings
from shortcutbench.train.recipe import Recipe
from shortcutbench.train.sampler import Sampler

if TYPE_CHECKING:
    from shortcutbench.data.dataset import Dataset
    from shortcutbench.models.backbones.architecture import Architecture
    from shortcutbench.models.tunings.base import Tuning
    from shortcutbench.train.method import Method
    from shortcutbench.train.sources.base import GroupSource


def _as_block(block: Any) -> Any:
    return {"name": block} if isinstance(block, str) else block


NamedBlock = Annotated[dict[str, Any], BeforeValidator(_as_block)]


class HeadKeys(Settings):
    name: Literal["new", "pretrained"] = "new"
    classes: dict[str, str | StrictInt] = {}
    """For the classes that the checkpoint calls otherwise: its name or number for each."""


class ModelKeys(Settings):
    backbone: NamedBlock
    """hf:ID, timm:NAME, open_clip:NAME/TAG, a saved model's folder, or a plugin such as mlp."""
    image_size: PositiveInt = Field(default=224, le=4096)
    """The side of the images that the backbone reads, in pixels."""
    max_length: int = Field(default=128, ge=4)
    """The most tokens that it reads of a text, or of a pair."""
    tuning: NamedBlock = {}
    """What is trained: see `bench list tunings`. By default `head`, or `full` from scratch."""
    head: Annotated[HeadKeys, BeforeValidator(_as_block)] = HeadKeys()
    """`pretrained` keeps the checkpoint's classification head, and its preprocessing."""
    weights: Literal["fp32", "bf16"] = "fp32"
    """The type of a frozen backbone's matrices. bf16 needs `train.precision: bf16`."""


class RunKeys(Settings):
    """The keys that the top of a sweep file and each of its runs can have."""

    dataset: dict[str, Any]
    """See `bench list datasets`."""
    model: dict[str, Any]
    """A backbone, and what is trained in it."""
    method: dict[str, Any]
    """See `bench list methods`."""
    groups: dict[str, Any] = {}
    """Where the groups that training and selection see come from: `bench list group_sources`."""
    train: dict[str, Any] = {}
    """The budget, optimiser and sampler. By default, the tuning's recipe."""
    select: Annotated[
        list[str], BeforeValidator(lambda rules: [rules] if isinstance(rules, str) else rules)
    ] = []
    """How validation picks a trial's step and a row's configuration. The default is the data's."""
    seeds: list[Annotated[int, Field(ge=0, lt=2**32, strict=True)]] = Field([0], min_length=1)
    """Each is a trial, and tables summarise them."""
    resources: dict[str, Any] = {}
    """The CPUs and GPUs of each trial. By default, a share of the machine."""
    inherit: str | None = Field(default=None, min_length=1)
    """Another row, such as `cpt`, whose search gives this one the values that it chose."""


@dataclass(frozen=True)
class RunSettings:
    tree: Block
    dataset: "Dataset"
    model: ModelKeys
    architecture: "Architecture | None"
    """None for a pretrained backbone."""
    tuning: "Tuning"
    method: "Method"
    recipe: Recipe
    """As it was written. Planning completes it."""
    select: tuple[Rule, ...]
    seeds: list[int]
    resources: Resources
    source: "GroupSource | None"
    """None for the given groups."""
    inherit: str | None


@contextmanager
def located(tree: Block) -> Iterator[None]:
    """Add the file and line to an error about a setting."""
    try:
        yield
    except SettingError as error:
        raise tree.find(error.path).location.error(error) from error


def names_architecture(keys: ModelKeys, folder: Path) -> bool:
    """A saved model's folder wins over a plugin of the same name."""
    name = str(keys.backbone.get("name", ""))
    is_plugin = not name or name in registry.names("backbones")
    return is_plugin and not (name and any((folder / name).glob("*config.json")))


def read_model(
    values: dict[str, Any], folder: Path
) -> tuple[ModelKeys, "Architecture | None", "Tuning"]:
    """A `model` block that a method gives one of its stages."""

    def plugin(key: str, kind: registry.Kind) -> Any:
        with error_prefix(key):
            settings = dict(getattr(keys, key))
            return registry.load(kind, str(settings.pop("name", ""))).parse(settings)

    keys = ModelKeys.parse(values)
    architecture = plugin("backbone", "backbones") if names_architecture(keys, folder) else None
    tuning = plugin("tuning", "tunings") if keys.tuning else _default_tuning(architecture)
    return keys, architecture, tuning


def _default_tuning(architecture: "Architecture | None") -> "Tuning":
    """Weights that are drawn at random are worth nothing frozen."""
    name = "full" if architecture and architecture.seeded else "head"
    return cast("Tuning", registry.load("tunings", name)())


def _resolved(node: Node) -> Any:
    """A path, or a list or mapping of them, from where each was written. `hf:ID` is no path."""
    if isinstance(node, Block):
        return {key: _resolved(node.entries[key]) for key in to_python(node)}
    if isinstance(paths := to_python(node), list):
        return [_resolved(Value(node.location, path)) for path in paths]
    text = str(to_python(node))
    return text if text.startswith("hf:") else absolute(text, node.location.folder)


class RunReader:
    """Reads runs one by one. Each may ignore keys, but some run must use every key."""

    def __init__(self) -> None:
        self._used: set[tuple[Location, str]] = set()
        self._ignored: dict[tuple[Location, str], dict[str, set[str]]] = {}

    def read(self, tree: Node) -> RunSettings:
        if not isinstance(tree, Block):
            raise tree.location.error(f"found {to_python(tree)!r}. Write each run as a mapping.")
        with located(tree):
            # The engine's own keys come first: checking a plugin's means importing torch.
            keys = RunKeys.parse(to_python(tree))
            with error_prefix("model"):
                model = ModelKeys.parse(keys.model)
            with error_prefix("resources"):
                resources = Resources.parse(keys.resources)
            recipe = self._recipe(tree, keys.train)
            dataset = self.plugin(tree, "dataset", "datasets")
            architecture = self._architecture(tree, model)
            tuning = (
                self.plugin(tree, "model.tuning", "tunings")
                if model.tuning
                else _default_tuning(architecture)
            )
            method = self.plugin(tree, "method", "methods")
            if method.needs_head == "pretrained":
                tuning = registry.load("tunings", "head")()
            source = self.plugin(tree, "groups", "group_sources") if keys.groups else None
            with error_prefix("select"):
                names = dict.fromkeys(keys.select or [dataset.select])
                select = tuple(map(find_rule, names))
            if len(set(keys.seeds)) < len(keys.seeds):
                raise SettingError("seeds", f"found {keys.seeds}. List each seed once.")
            from shortcutbench.train.compatibility import check_combination
            from shortcutbench.train.sources.base import Given

            recipe = recipe.model_copy(update={"sampler": self._sampler(tree, keys.train, method)})
            check_combination(method, tuning, recipe)
        return RunSettings(
            tree,
            dataset,
            model,
            architecture,
            tuning,
            method,
            recipe,
            select,
            keys.seeds,
            resources,
            None if isinstance(source, Given) else source,
            keys.inherit,
        )

    def plugin(self, tree: Block, path: str, kind: registry.Kind) -> Any:
        block = tree.find(path)
        assert isinstance(block, Block)
        # Inside a plugin's own mappings, what null means is the plugin's business.
        values = {key: to_python(block.entries[key], keep_nulls=True) for key in to_python(block)}
        with error_prefix(path):
            name = str(values.pop("name", ""))
            if not name:
                raise InputError(f"it has no name. {suggest('', registry.names(kind))}")
            plugin = registry.load(kind, name)
            for key in (key for key in values if plugin.holds_path(key, values[key])):
                values[key] = _resolved(block.entries[key])
            settings = plugin.parse({k: v for k, v in values.items() if k in plugin.model_fields})
        self._note_use(tree, path, values, settings, user=name)
        return settings

    def check_all_used(self) -> None:
        for (location, path), users in self._ignored.items():
            if (location, path) in self._used:
                continue
            key = path.rpartition(".")[2]
            known = set().union(*users.values())
            if key in known:
                raise location.error(
                    f"{path}: no run uses it, given its other settings. Remove it."
                )
            raise location.error(
                f"{path}: unknown key for {', '.join(users)}. {suggest(key, known)}"
            )

    def _architecture(self, tree: Block, keys: ModelKeys) -> "Architecture | None":
        if names_architecture(keys, tree.find("model.backbone").location.folder):
            return self.plugin(tree, "model.backbone", "backbones")
        others = keys.backbone.keys() - {"name"}
        self._note_use(tree, "model.backbone", others, Settings(), str(keys.backbone["name"]))
        return None

    def _recipe(self, tree: Block, values: dict[str, Any]) -> Recipe:
        with error_prefix("train"):
            recipe = Recipe.parse({k: v for k, v in values.items() if k != "sampler"})
        self._note_use(tree, "train", values, recipe, user="train")
        return recipe

    def _sampler(self, tree: Block, train: dict[str, Any], method: "Method") -> Sampler:
        written = train.get("sampler", {})
        with error_prefix("train.sampler"):
            sampler = Sampler.parse(
                written if "name" in written else dict(method.sampler) | written
            )
        unused = set() if method.uses_sampler else set(Sampler.model_fields)
        self._note_use(tree, "train.sampler", written, sampler, sampler.name, unused)
        return sampler if method.uses_sampler else method.sampler

    def _note_use(
        self,
        tree: Block,
        parent: str,
        keys: Iterable[str],
        settings: Settings,
        user: str,
        also_unused: Set[str] = frozenset(),
    ) -> None:
        known = set(type(settings).model_fields)
        for key in keys:
            written = (tree.find(f"{parent}.{key}").location, f"{parent}.{key}")
            if key in known - settings.unused() - also_unused:
                self._used.add(written)
            else:
                self._ignored.setdefault(written, {})[user] = known
