"""A recorded trial's settings, and the ingredients of its key.

Both are stored in the shape that the plugins gave them. Only this module knows that shape.
"""

from functools import cached_property
from typing import Any, Literal

from pydantic import RootModel

from shortcutbench.hashing import digest
from shortcutbench.preprocessing.decoding import ALL_BITS
from shortcutbench.records.flat import Flat, flatten

Block = dict[str, Any]
"""A plugin's `name` and its settings, as in a sweep file."""
GIVEN = "given"
"""What labels and patterns call the groups of a trial that has no source."""


class TrialConfig(RootModel[dict[str, Any]]):
    """Every setting in effect. The parts go by their names, and `blocks` has their settings."""

    @cached_property
    def flat(self) -> Flat:
        return flatten(self.root)

    @property
    def seed(self) -> int:
        return self.root["seed"]

    @property
    def rules(self) -> list[str]:
        return self.root["select"]

    @property
    def dataset(self) -> str:
        return self.root["dataset"]["name"]

    @property
    def backbone(self) -> str:
        return self.flat["model.backbone"]

    @property
    def tuning(self) -> str:
        return self.root["model"]["tuning"]["name"]

    @property
    def method(self) -> str:
        return self.root["method"]["name"]

    @property
    def source(self) -> str | None:
        """Of its groups. None for the dataset's own."""
        return self.flat.get("groups")

    @property
    def groups(self) -> str:
        return self.source or GIVEN

    @property
    def sampler(self) -> str:
        return self.flat.get("train.sampler", "own")

    @property
    def precision(self) -> Literal["fp32", "tf32", "bf16"]:
        return self.root["train"]["precision"]

    @property
    def batch_size(self) -> int | None:
        return self.root["train"].get("batch_size")

    @property
    def image_size(self) -> int | None:
        return self.root["model"].get("image_size")

    @property
    def size(self) -> int | None:
        """The side of its images, or the most tokens of its texts."""
        return self.image_size or self.root["model"].get("max_length")

    @property
    def correlation(self) -> str:
        """Equal for trials that drop the same training examples of the same data."""
        return repr(self.root["dataset"].get("correlation"))

    @property
    def dataset_block(self) -> Block:
        return self.root["dataset"]

    @property
    def model_block(self) -> Block:
        return self.root["model"]

    @property
    def architecture_block(self) -> Block | None:
        """None for a pretrained backbone."""
        backbone = self.root["model"]["backbone"]
        return backbone if isinstance(backbone, dict) else None

    @property
    def tuning_block(self) -> Block:
        return self.root["model"]["tuning"]

    @property
    def method_block(self) -> Block:
        return self.root["method"]

    @property
    def train_block(self) -> Block:
        return self.root["train"]

    def known_share(self, split: str) -> float:
        """What `known_attributes` leaves of the split's attributes."""
        return self.flat.get(f"dataset.known_attributes.{split}", 1)


class TrialIdentity(RootModel[dict[str, Any]]):
    """What the key is a hash of: versions, hashes, and the settings that are not defaults."""

    @cached_property
    def flat(self) -> Flat:
        return flatten(self.root)

    @property
    def fingerprint(self) -> str:
        """Of the data."""
        return self.root["data"]

    @property
    def revision(self) -> str:
        """Of the backbone."""
        return str(self.root["model"]["backbone"])

    @property
    def network(self) -> str:
        """Equal for trials with the same backbone, tuning and head."""
        return digest(self.root["model"])

    @property
    def has_seeded_backbone(self) -> bool:
        """Whether the backbone is a plugin, whose weights are drawn from the seed."""
        return "model.backbone.version" in self.flat

    @property
    def head(self) -> tuple[int, ...] | None:
        """If the checkpoint's head was kept: its output for each class."""
        return tuple(self.root["model"].get("head", ())) or None

    @property
    def image_bits(self) -> int:
        return self.root.get("image_bits", ALL_BITS)

    @property
    def versions(self) -> Flat:
        """All that can make equal settings give other numbers, but for the selection rules."""
        flat = self.flat
        return {
            "dataset.fingerprint": flat["data"],
            "model.backbone.revision": flat["model.backbone"],
            "numerics": flat["numerics"],
            **{path: value for path, value in flat.items() if path.endswith(".version")},
        }

    @property
    def rule_versions(self) -> Flat:
        return {f"{rule}.version": version for rule, version in self.root["select"].items()}

    @property
    def training_key(self) -> str:
        """Equal for trials that differ only in their selection rules."""
        return digest(self.root | {"select": None})

    @property
    def run_key(self) -> str:
        """Equal for the variants of one run."""
        return digest(self.root | {"variant": None})
