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

from shortcutbench import audit_model, open_results, run_sweep
from shortcutbench.data.loading import load_data
from shortcutbench.export.network import plugin

FOLDER = Path("runs/audit_slices").absolute()
RESNET = "timm:resnet18.a1_in1k"
IMAGENET = {"Albatross": 146, "Hummingbird": 94, "Pelican": 144}


def audit_answers(name: str, frame: pd.DataFrame) -> None:
    """The column `hidden` marks the rows that the slices should hold."""
    audit_model(lambda _: frame.answer, frame, image="file", out=FOLDER / f"{name}_audit")
    describe(name, frame)


def describe(name: str, frame: pd.DataFrame) -> None:
    out = FOLDER / f"{name}_audit"
    summary = json.loads((out / "audit.json").read_bytes())
    print(f"{name}: {summary['verdict']}")
    examples = pd.read_csv(out / "examples.csv")
    slices, right = examples.slice.to_numpy(), (examples.label == examples.prediction).to_numpy()
    print(f"  right on {right[frame.hidden].mean():.1%} of the rows that should be found")
    for own in summary["slices"]:
        share = frame.hidden[slices == own["name"]].mean()
        print(
            f"  {own['name']}, {own['rule']}: {own['size']} at {own['acc']:.1%}, {share:.0%} true"
        )


def erm_on_test(name: str, dataset: Any, size: int) -> list[str]:
    """The answers of a head on ResNet-18's features."""
    sweep = {"dataset": dataset, "model": {"backbone": RESNET, "image_size": size}}
    sweep |= {"train": {"steps": 600, "batch_size": 128, "optimizer": "sgd", "lr": 3e-3}}
    run_sweep(sweep | {"method": "erm", "select": "last"}, out=FOLDER / name, inline=True)
    results = open_results(FOLDER / name)
    return results.predictions(results.choose().key, "test").prediction.tolist()


def waterbirds(_: Path) -> None:
    data = load_data(plugin("datasets", {"name": "waterbirds"}))
    test: Any = data.splits["test"]
    frame = pd.DataFrame(
        {"file": map(str, test.inputs.paths), "label": np.array(data.classes)[test.labels]}
    )
    frame["hidden"] = np.isin(test.groups, (1, 2))
    frame["answer"] = erm_on_test("waterbirds", "waterbirds", 160)
    audit_answers("waterbirds", frame.sample(1500, random_state=0))


def listed(pacs: Path) -> pd.DataFrame:
    rows = [(str(path), path.parts[-2], path.parts[-3]) for path in sorted(pacs.glob("*/*/*"))]
    return pd.DataFrame(rows, columns=["file", "label", "domain"]).sample(frac=1, random_state=0)


def sketches(pacs: Path) -> None:
    """The audit has 400 pictures of each domain, and the model 500 others of all but sketches."""
    by_domain = (frame := listed(pacs)).groupby("domain").cumcount()
    frame = frame[(by_domain < 400) | ((by_domain < 900) & (frame.domain != "sketch"))].copy()
    frame["split"] = np.where(by_domain[frame.index] < 400, "test", "train")
    frame.to_csv(FOLDER / "pacs.csv", index=False)
    dataset = {"name": "table", "path": FOLDER / "pacs.csv", "image": "file"}
    answers = erm_on_test("pacs", dataset, 96)
    test = frame[frame.split == "test"].assign(answer=answers)
    audit_answers("sketches", test.assign(hidden=test.domain == "sketch"))


def darkened(_: Path) -> None:
    """An ImageNet checkpoint on photos of three birds, a quarter of them nearly black."""
    test: Any = load_data(plugin("datasets", {"name": "waterbirds"})).splits["test"]
    frame = pd.DataFrame({"file": map(str, test.inputs.paths)}).sample(frac=1, random_state=0)
    frame["label"] = frame.file.str.extract(f"({'|'.join(IMAGENET)})")
    frame = frame.dropna().groupby("label").head(80)
    frame["hidden"] = frame.groupby("label").cumcount() % 4 == 0
    for row, path in frame.file[frame.hidden].items():
        frame.loc[row, "file"] = dark = str(FOLDER / f"dark_{row}.png")
        ImageEnhance.Brightness(Image.open(path)).enhance(0.01).save(dark)
    frame.to_csv(table := FOLDER / "darkened.csv", index=False)
    flags = [f"--class={name}={output}" for name, output in IMAGENET.items()]
    flags += ["--image=file", "--size=160", f"--out={FOLDER / 'darkened_audit'}"]
    timed_bench("audit", RESNET, str(table), *flags)
    describe("darkened", frame)


def planted(_: Path) -> None:
    """A pipeline of scikit-learn, on SST-2 with a cue word that agrees with 90% of the labels."""
    settings = {"name": "sst2", "planted_shortcut": 0.9, "subsample": {"train": 8000}}
    data = load_data(plugin("datasets", settings))
    train, test = (
        pd.DataFrame({"text": own.inputs.first, "label": np.array(data.classes)[own.labels]})  # type: ignore[attr-defined]
        for own in (data.splits["train"], data.splits["test"])
    )
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(train.text, train.label)
    audit_model(model, test, text="text", out=FOLDER / "planted_audit")
    is_rare = np.isin(data.splits["test"].groups, (1, 2))
    describe("planted", test.assign(hidden=is_rare))


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    for case in (waterbirds, sketches, darkened, planted):
        if case.__name__ in (sys.argv[2:] or [case.__name__]):
            case(Path(sys.argv[1]).absolute())


if __name__ == "__main__":
    main()
