"""A JSON Schema of sweep files, for editors. It knows the plugins that the registry knows."""

import inspect
from typing import Any

from shortcutbench.analysis.layout import Layout
from shortcutbench.config.resources import Resources
from shortcutbench.config.run_settings import HeadKeys, ModelKeys, RunKeys
from shortcutbench.config.sweep_file import Search, SweepKeys
from shortcutbench.evaluate.selection import FURTHER_VALIDATION, rule_names
from shortcutbench.plugins import registry
from shortcutbench.settings import Settings
from shortcutbench.train.recipe import Recipe
from shortcutbench.train.sampler import Sampler

Schema = dict[str, Any]

NULL: Schema = {"type": "null"}
BOUNDS: Schema = {"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2}
NOTES = ("description", "default")


def sweep_schema() -> Schema:
    """No key is required, since another layer may give it."""
    return _Builder().build()


class _Builder:
    def __init__(self) -> None:
        self._definitions: dict[str, Schema] = {}

    def build(self) -> Schema:
        on_split = {"type": "string", "pattern": rf"^({FURTHER_VALIDATION.pattern})\."}
        rule = {"anyOf": [{"enum": rule_names()}, on_split]}
        samplers = Sampler.model_json_schema()["properties"]["name"]
        backbone = {"anyOf": [{"type": "string"}, self._plugin("backbones")]}
        heads = HeadKeys.model_json_schema()["properties"]["name"]
        head = {"anyOf": [heads, self._block(HeadKeys)]}
        run = self._block(
            RunKeys,
            dataset=self._plugin("datasets"),
            model=self._block(
                ModelKeys, backbone=backbone, head=head, tuning=self._plugin("tunings")
            ),
            method=self._plugin("methods"),
            groups=self._plugin("group_sources"),
            train=self._block(Recipe, sampler={"anyOf": [samplers, self._block(Sampler)]}),
            select={"anyOf": [rule, _list_of(rule)]},
            resources=self._block(Resources),
        )
        paths = {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]}
        own = self._block(
            SweepKeys,
            axes=False,
            name={"type": ["string", "number"]},
            plugins=paths,
            search=self._block(Search, axes=False),
            table=self._block(Layout, axes=False),
        )
        runs = {"description": "Each entry is laid over the settings above."}
        runs |= {"anyOf": [_list_of(self._with_axes(run)), NULL]}  # type: ignore[dict-item]
        overrides = {"description": "Laid over every run, as --set is.", "anyOf": [run, NULL]}
        layers = {"runs": runs, "overrides": overrides}
        return {
            "$schema": "http://json-schema.org/draft-07/schema#",
            "title": "shortcutbench sweep",
            **_object(own["properties"] | run["properties"] | layers),
            "definitions": self._definitions,
        }

    def _plugin(self, kind: registry.Kind) -> Schema:
        """A name, or a block. One without a single name may hold any of the plugins' keys."""
        plugins = registry.load_all(kind)
        summaries = {name: inspect.getdoc(plugin) or "" for name, plugin in plugins.items()}
        choices = [{"const": name, "description": text} for name, text in summaries.items()]
        name = self._define({"anyOf": choices})
        keys: Schema = {key: {} for plugin in plugins.values() for key in plugin.model_fields}
        block = _object(keys | {"name": self._with_axes(name)})
        block["allOf"] = [
            {
                "if": {"properties": {"name": {"const": plugin.name}}, "required": ["name"]},
                "then": _object({"name": {}} | self._block(plugin)["properties"]),
            }
            for plugin in plugins.values()
        ]
        return {"anyOf": [name, block]}

    def _block(self, settings: type[Settings], axes: bool = True, **replaced: Schema) -> Schema:
        generated = settings.model_json_schema()
        properties = {}
        for key, schema in generated["properties"].items():
            notes = {note: schema[note] for note in NOTES if note in schema}
            value = replaced.get(key) or self._adapt(schema, generated.get("$defs", {}), axes)
            properties[key] = notes | (self._with_axes(value) if axes else {"anyOf": [value, NULL]})
        return _object(properties)

    def _adapt(self, schema: Schema, nested: dict[str, Schema], axes: bool) -> Schema:
        """Pydantic's schema with its references written out, and axes allowed inside mappings."""
        if "$ref" in schema:
            schema = nested[schema["$ref"].rpartition("/")[2]]
        if shorthand := schema.get("shorthand"):
            block = {key: value for key, value in schema.items() if key != "shorthand"}
            return {"anyOf": [{"type": shorthand}, self._adapt(block, nested, axes)]}

        def entry(child: Schema) -> Schema:
            adapted = self._adapt(child, nested, axes)
            notes = {note: child[note] for note in NOTES if note in child}
            return notes | self._with_axes(adapted) if axes else adapted

        adapted = {k: v for k, v in schema.items() if k not in ("title", "required", *NOTES)}
        if options := adapted.pop("oneOf", None) or adapted.get("anyOf"):
            adapted["anyOf"] = [self._adapt(option, nested, axes) for option in options]
        if "prefixItems" in schema:  # Draft 7 has no such word.
            del adapted["prefixItems"]
        if "items" in schema:
            adapted["items"] = self._adapt(schema["items"], nested, axes=False)
        if "properties" in schema:
            adapted["properties"] = {k: entry(child) for k, child in schema["properties"].items()}
        if isinstance(schema.get("additionalProperties"), dict):
            adapted["additionalProperties"] = entry(schema["additionalProperties"])
        return adapted

    def _with_axes(self, value: Schema) -> Schema:
        """The value, null, or an axis whose options are such values again."""
        definition: Schema = {}
        reference = self._define(definition)
        axes = dict.fromkeys(("grid", "choice"), _list_of(reference))
        if any(option.get("type") == "number" for option in value.get("anyOf", [value])):
            axes |= dict.fromkeys(("uniform", "loguniform"), BOUNDS)
        definition["anyOf"] = [value, NULL, _object(axes) | {"maxProperties": 1}]
        return reference

    def _define(self, schema: Schema) -> Schema:
        name = str(len(self._definitions))
        self._definitions[name] = schema
        # Beside a bare $ref, this draft of the standard would ignore a description.
        return {"allOf": [{"$ref": f"#/definitions/{name}"}]}


def _object(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _list_of(item: Schema) -> Schema:
    return {"type": "array", "items": item, "minItems": 1}
