"""Records with made-up numbers, for the figures and the page. Nothing is trained."""

import json
import math
import random

from shortcutbench.hashing import digest
from shortcutbench.records.folder import SweepFolder
from shortcutbench.records.formats import Manifest, Result, Selection, TrialInfo

GROUPS = ["cat_indoors", "cat_outdoors", "dog_indoors", "dog_outdoors"]
TEXT = {"dataset": "claims", "groups": ["supports", "refutes"], "columns": ["val.acc", "test.acc"]}


def row(method="erm", tuning="head", *, skill=0.5, parameters=1000, seeds=(0, 1), **more):
    """`skill`, from 0 to 1, raises every score. `fates` gives seeds a status other than finished.

    `train` adds to the recipe, and `logs` gives a metric's values at the evaluations, by seed.
    """
    named = {"method": method, "tuning": tuning}
    blocks = {key: {"name": v} if isinstance(v, str) else v for key, v in named.items()}
    return blocks | {"skill": skill, "parameters": parameters, "seeds": seeds} | more


def write_sweep(path, rows, dataset="pets", groups=GROUPS, columns=(), backbone="hf:lab/tiny"):
    """A row that is a list holds several hyperparameter configurations."""
    rule = "acc" if columns else "worst_group_acc"
    infos, specs, keys = {}, {}, []
    for alternatives in rows:
        keys.append([])
        for spec in alternatives if isinstance(alternatives, list) else [alternatives]:
            keys[-1].append([])
            for seed in spec["seeds"]:
                config = {
                    "dataset": {"name": dataset},
                    "model": {"backbone": backbone, "tuning": spec["tuning"]},
                    "method": spec["method"],
                    "train": {"steps": 400, "sampler": {"name": "natural"}} | spec.get("train", {}),
                    "select": [rule],
                    "seed": seed,
                }
                info = _info(config, groups, columns)
                infos[info.key], specs[info.key] = info, spec
                keys[-1][-1].append(info.key)
    sweep = SweepFolder(path, Manifest(name=path.name, rows=keys, trials=infos))
    sweep.save_manifest()
    for record in sweep.records():
        _write_record(record, specs[record.info.key])
    return path


def _info(config, groups, columns):
    model = config["model"] | {"tuning": config["model"]["tuning"] | {"version": 1}}
    identity = {"numerics": 1, "data": digest(config["dataset"]), "model": model, "stages": {}}
    return TrialInfo(
        key=digest(config),
        config=config,
        identity=config | identity | {"method": config["method"] | {"version": 1}},
        locations={},
        classes=["no", "yes"],
        groups=groups,
        splits=["train", "val", "test"],
        trains_on_groups=False,
        trains_on_validation=False,
        selects_on_groups={config["select"][0]: not columns, "last": False},
        columns=list(columns),
    )


def _write_record(record, spec):
    info = record.info
    seed = info.seed
    fate = spec.get("fates", {}).get(seed, "finished")
    if fate == "pending":
        return
    info.write(record.folder / "config.json")
    if fate != "finished":
        record.end(Result(status=fate, ended=0, error="out of luck"))
        return
    rng = random.Random(info.key)
    history = [_evaluation(info, step, spec["skill"], rng) for step in (100, 200, 300, 400)]
    for metric, by_seed in spec.get("logs", {}).items():
        for line, value in zip(history, by_seed[seed], strict=True):
            line[metric] = value
    selections = {
        rule: Selection(
            step=line["step"],
            score=spec.get("score", line[f"val.{info.first_rule}"]),
            metrics={k: v for k, v in line.items() if k.startswith(("val.", "test."))},
        )
        for rule, line in {info.first_rule: history[2], "last": history[3]}.items()
    }
    unlogged = spec.get("unlogged", () if info.columns else ("test.",))
    lines = [{k: v for k, v in line.items() if not k.startswith(unlogged)} for line in history]
    (record.folder / "history.jsonl").write_text("".join(json.dumps(x) + "\n" for x in lines))
    sizes = {"steps": 400, "trainable_parameters": spec["parameters"], "trainable_share": 0.01}
    record.end(Result(status="finished", ended=0, selections=selections, **sizes))


def _evaluation(info, step, skill, rng):
    def accuracy(difficulty):
        learnt = (1 - math.exp(-step / 150)) * (1 - difficulty * (1 - skill))
        return 0.45 + 0.5 * learnt + rng.uniform(-0.02, 0.02)

    line = {"step": step}
    for split, difficulty in (("train", 0), ("val", 0.1), ("test", 0.6)):
        scores = {group: accuracy(difficulty + i % 3 / 4) for i, group in enumerate(info.groups)}
        line |= {f"{split}.group_loss.{group}": -math.log(v) for group, v in scores.items()}
        if split == "train":
            line |= {f"train.group_weight.{group}": 1 / len(scores) for group in scores}
            continue
        mean = sum(scores.values()) / len(scores)
        line |= {f"{split}.group_acc.{group}": value for group, value in scores.items()}
        line |= {f"{split}.{name}": mean for name in ("acc", "mean_group_acc", "worst_class_acc")}
        line[f"{split}.train_weighted_acc"] = accuracy(0)
        line[f"{split}.worst_group_acc"] = min(scores.values())
        line[f"{split}.loss"] = -math.log(mean)
    for subset, difficulty in (("biased", 0), ("unbiased", 1)) if info.columns else ():
        line[f"train.subset_acc.{subset}"] = value = accuracy(difficulty)
        line[f"train.subset_loss.{subset}"] = -math.log(value)
    return line
