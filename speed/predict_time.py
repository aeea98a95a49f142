"""`bench predict` on two rows with an ONNX export, beside ONNX Runtime alone. Both count start-up.

The other program is given the graph's input ready made, so it reads no table and no tokenizer.
"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from measure import cpu_time_of_children, interleaved, report
from workloads import run_inline, scratch, write_bert, write_pairs

from shortcutbench import export_model

ROWS, ROUNDS, TARGET_SECONDS = 200, 5, 1
BERT_TINY = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
RUNTIME_ALONE = """
import sys, numpy, onnxruntime

session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
print(session.run(None, {
    own.name: numpy.ones((2, 38), "int64") if "int" in own.type
    else numpy.ones((2, own.shape[1]), "float32")
    for own in session.get_inputs()
}))
"""


def write_numbers(path: Path, columns: int) -> dict[str, Any]:
    """A `dataset` block."""
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, columns)).round(4))
    frame.add_prefix("x").assign(label=np.arange(ROWS) % 2).to_csv(path, index=False)
    return {"name": "table", "path": str(path), "features": ["x*"]}


def python(*arguments: str | Path) -> None:
    alone = os.environ | {"ORT_DISABLE_TELEMETRY": "1", "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=alone)


def main() -> None:
    with scratch() as folder:
        mlp = {"backbone": "mlp", "tuning": "full"}
        bert = {"backbone": write_bert(folder / "bert", intermediate_size=512, **BERT_TINY)}
        cases = {
            "10 columns": (write_numbers(folder / "narrow.csv", 10), mlp),
            "784 columns": (write_numbers(folder / "wide.csv", 784), mlp),
            "texts": (write_pairs(folder / "pairs.csv", ROWS, 2), bert | {"tuning": "head"}),
        }
        for what, (dataset, model) in cases.items():
            name = (table := Path(dataset["path"])).stem
            run_inline(folder, name, dataset=dataset, model=model, method="erm", train={"steps": 2})
            onnx = export_model(folder / "runs" / name, format="onnx").folder
            pd.read_csv(table, nrows=2).to_csv(rows := folder / "two.csv", index=False)
            contenders = {
                "ours": partial(python, "-m", "shortcutbench", "predict", onnx, rows),
                "alone": partial(python, "-c", RUNTIME_ALONE, onnx / "model.onnx"),
            }
            times = interleaved(contenders, ROUNDS, clock=cpu_time_of_children)
            row = f"`bench predict` with ONNX, on two rows of {what}"
            detail = f"ONNX Runtime alone takes {times['alone']}"
            report(row, times["ours"].median, detail, at_most=TARGET_SECONDS, unit=" s")


if __name__ == "__main__":
    main()
