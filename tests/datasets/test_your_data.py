"""The commands of docs/your-data.md, on its own sweep files with tiny backbones."""

import re
from pathlib import Path

import pytest

import manual
from commands import write_image
from dataset_trees import write_lines

PAGE = "your-data.md"


def photo(n):
    write_image(Path(f"img/{n:04}.jpg"), seed=n)
    return f"img/{n:04}.jpg,{['cat', 'dog'][n % 2]},{'out' if n % 3 else 'in'}doors"


def review(n):
    split = ["train", "val", "test"][n % 3]
    return f"Review {n},{['bad', 'good'][n % 2]},{['kettle', 'lamp'][n // 2 % 2]},{split}"


def loan(n):
    sex, repaid = ["female", "male"][n % 2], ["no", "yes"][n // 2 % 2]
    return f"{20 + n},{1000 * n},{'north' if n % 3 else 'south'},{sex},{repaid}"


def clip(n):
    return f'"[{n}, 0.5, -1]",{["go", "stop"][n % 2]},{"irish" if n % 3 else "scottish"}'


EXAMPLES = {"photos": photo, "reviews": review, "loans": loan, "clips": clip}


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_walk_reaches_a_table_and_predictions(run_commands, backbones, name):
    header, *given = dict(zip(EXAMPLES, manual.blocks(PAGE, "csv"), strict=True))[name].splitlines()
    rows = [EXAMPLES[name](n) for n in range(1, 41)]
    write_lines(Path(f"{name}.csv"), [header, *given, *rows[len(given) :]])
    quick = {'"timm:.*?"': str(backbones / "hf_vit"), '"hf:.*?"': str(backbones / "hf_bert")}
    quick |= {"size: 160": "size: 8", r"\[0, 1, 2\]": "[0]\ntrain: {steps: 2}"}
    (text,) = (b for b in manual.blocks(PAGE, "yaml", quick) if b.startswith(f"name: {name}"))
    Path(f"{name}.yaml").write_text(text, encoding="utf-8")

    *printed, predicted = run_commands(c for c in manual.commands(PAGE) if name in " ".join(c))

    assert re.search(r"^\|.*group_dro.*\d\.\d", "".join(printed), re.MULTILINE), printed
    assert ",prediction,probability." in predicted.splitlines()[0]
