"""How well `bench audit` finds known shortcuts when no attribute is named.

    python speed/audit_slices.py PACS [CASE...]

It needs the datasets waterbirds and sst2, and PACS as folders DOMAIN/CLASS. It prints the figures
of docs/audit.md.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from large_sweeps import timed_bench
from PIL import Image, ImageEnhance
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from shortcutbench import audit_model, open_results
from shortcutbench.data.loading import load_data
from shortcutbench.export.network import plugin

FOLDER = Path("runs/audit_slices").absolute()
RESNET = "timm:resnet18.a1_in1k"
IMAGENET = {"elephant": 386, "guitar": 402, "horse": 339}


def audit(name: str, frame: pd.DataFrame, *arguments: str) -> None:
    """The column `hidden` marks the rows that the slices should hold."""
    frame.to_csv(table := FOLDER / f"{name}.csv", index=False)
    out = FOLDER / f"{name}_audit"
    timed_bench("audit", *(own or str(table) for own in arguments), "--image=file", f"--out={out}")
    describe(name, json.loads((out / "audit.json").read_bytes()), frame, out)


def describe(name: str, summary: dict[str, Any], frame: pd.DataFrame, out: Path) -> None:
    print(f"{name}: {summary['verdict']}")
    slices = pd.read_csv(out / "examples.csv").slice.to_numpy()
    for own in summary["slices"]:
        share = frame.hidden[slices == own["name"]].mean()
        print(
            f"  {own['name']}, {own['rule']}: {own['size']} at {own['acc']:.1%}, {share:.0%} true"
        )


def erm_on_test(name: str, dataset: Any, size: int, classes: list[str]) -> list[str]:
    """The answers of a head on ResNet-18's features."""
    sweep = {"dataset": dataset, "model": {"backbone": RESNET, "image_size": size}}
    sweep |= {"train": {"steps": 600, "batch_size": 128, "optimizer": "sgd", "lr": 3e-3}}
    file = FOLDER / f"{name}.yaml"
    file.write_text(json.dumps(sweep | {"method": "erm", "select": "last"}), encoding="utf-8")
    timed_bench("sweep", str(file), "--inline", f"--out={FOLDER / name}")
    results = open_results(FOLDER / name)
    answers = results.predictions(results.choose().key, "test").prediction
    return [own if isinstance(own, str) else classes[own] for own in answers]


def waterbirds(_: Path) -> None:
    data = load_data(plugin("datasets", {"name": "waterbirds"}))
    test: Any = data.splits["test"]
    frame = pd.DataFrame({"file": test.inputs.paths, "label": np.array(data.classes)[test.labels]})
    frame["hidden"] = np.isin(test.groups, (1, 2))
    frame["answer"] = erm_on_test("waterbirds", "waterbirds", 160, [*data.classes])
    audit("waterbirds", frame, "", "--prediction=answer")


def listed(pacs: Path) -> pd.DataFrame:
    rows = [(path, path.parts[-2], path.parts[-3]) for path in sorted(pacs.glob("*/*/*"))]
    return pd.DataFrame(rows, columns=["file", "label", "domain"]).sample(frac=1, random_state=0)


def sketches(pacs: Path) -> None:
    """The audit has 400 pictures of each domain, and the model 500 others of all but sketches."""
    by_domain = (frame := listed(pacs)).groupby("domain").cumcount()
    frame = frame[(by_domain < 400) | ((by_domain < 900) & (frame.domain != "sketch"))].copy()
    frame["split"] = np.where(by_domain[frame.index] < 400, "test", "train")
    frame.to_csv(FOLDER / "pacs.csv", index=False)
    dataset = {"name": "table", "path": "pacs.csv", "image": "file"}
    answers = erm_on_test("pacs", dataset, 96, sorted({*frame.label}))
    test = frame[frame.split == "test"].assign(answer=answers)
    audit("sketches", test.assign(hidden=test.domain == "sketch"), "", "--prediction=answer")


def darkened(pacs: Path) -> None:
    """An ImageNet checkpoint on 100 photos of each of three classes, a quarter of them dark."""
    frame = (
        listed(pacs).query("domain == 'photo' and label in @IMAGENET").groupby("label").head(100)
    )
    frame = frame.assign(hidden=frame.groupby("label").cumcount() % 4 == 0)
    for row, path in frame.file[frame.hidden].items():
        frame.loc[row, "file"] = dark = FOLDER / f"dark_{row}.png"
        ImageEnhance.Brightness(Image.open(path)).enhance(0.05).save(dark)
    flags = [f"--class={name}={output}" for name, output in IMAGENET.items()]
    audit("darkened", frame, RESNET, "", "--size=160", *flags)


def planted(_: Path) -> None:
    """A pipeline of scikit-learn, on SST-2 with a cue word that agrees with 90% of the labels."""
    settings = {"name": "sst2", "planted_shortcut": 0.9, "subsample": {"train": 8000}}
    data = load_data(plugin("datasets", settings))
    train, test = (
        pd.DataFrame({"text": own.inputs.first, "label": np.array(data.classes)[own.labels]})  # type: ignore[attr-defined]
        for own in (data.splits["train"], data.splits["test"])
    )
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(train.text, train.label)
    found = audit_model(model, test, text="text", out=(out := FOLDER / "planted_audit"))
    is_rare = np.isin(data.splits["test"].groups, (1, 2))
    describe("planted", found.summary, test.assign(hidden=is_rare), out)


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    for case in (waterbirds, sketches, darkened, planted):
        if case.__name__ in (sys.argv[2:] or [case.__name__]):
            case(Path(sys.argv[1]).absolute())


if __name__ == "__main__":
    main()
