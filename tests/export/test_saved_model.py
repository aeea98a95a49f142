"""Bundles and ONNX exports that answer on a table."""

from pathlib import Path

import numpy as np
import pytest

import shortcutbench
from exports import exported
from shortcutbench import InputError, read_columns
from shortcutbench.export.answers import Answers
from shortcutbench.export.saved_model import Loading, open_saved
from vector_tables import FEATURES, loans, vector_sweep


@pytest.mark.slow
def test_an_onnx_file_answers_as_its_bundle_does(bench, sweep, sweep_file):
    (frame := loans()).to_csv("loans.csv", index=False)
    assert sweep(sweep_file(vector_sweep()), "--out=out").code == 0
    bundle, onnx = exported("bundle"), exported("onnx")
    expected = shortcutbench.load(bundle).probabilities(frame)
    table = read_columns(Path("loans.csv"), FEATURES)
    for path in (bundle, onnx, onnx / "model.onnx"):
        answers = open_saved(path, Loading(batch_size=3)).answer_table(table, Path())
        np.testing.assert_allclose(answers.probabilities, expected, atol=1e-5)
        assert answers.names() == [("no", "yes")[code] for code in expected.argmax(1)]

    assert "only one model" in bench("predict", onnx, "loans.csv", "--variant=1").refusal()
    (onnx / "model.onnx").write_bytes(b"cut short")
    with pytest.raises(InputError, match="Copy or export it again"):
        open_saved(onnx, Loading()).answer_table(table, Path())


def test_a_bare_onnx_file_and_an_output_that_is_no_number_are_refused():
    assert open_saved(".", Loading()) is None
    Path("mine.onnx").touch()
    with pytest.raises(InputError, match="its preprocessing and its classes are unknown"):
        open_saved("mine.onnx", Loading())
    with pytest.raises(InputError, match="example 2 is not finite"):
        Answers.of_logits(["a", "b"], np.array([[0, 1], [np.nan, 0]]))


def test_an_output_that_is_not_finite_is_no_answer():
    with pytest.raises(InputError, match="example 2 is not finite"):
        Answers.of_logits(["a", "b"], np.array([[0, 1], [np.nan, 0]]))
