import numpy as np
import pytest

from shortcutbench import InputError
from shortcutbench.evaluate.operating_point import OperatingPoint
from tables import predictions_of


def cut(aim, negatives, positives):
    scores = np.array([*negatives, *positives], float)
    labels = np.repeat([0, 1], [len(negatives), len(positives)])
    members = {"no": labels == 0, "yes": labels == 1}
    predictions = predictions_of(np.stack([0 * scores, scores], 1), labels, members, {})
    return OperatingPoint.parse(aim).cut(predictions)


@pytest.mark.parametrize(
    ("aim", "expected"),
    [
        ("fpr=0", 10.5),
        ("fpr=0.29", 7.25),
        ("fpr = 30%", 6.5),
        ("recall=1", 2.25),
        ("recall=0.75", 7.25),
        ("worst_group_acc", 7.25),
        ("acc", 10.5),
        ("0.75", np.log(3)),
    ],
)
def test_a_cut_lies_midway_between_two_scores(aim, expected):
    assert cut(aim, [*range(9), 10], [2.5, 7.5, 11, 12]) == pytest.approx(expected)


def test_tied_scores_stay_on_one_side():
    assert cut("fpr=0.25", [0, 0, 1, 1 + 1e-7], [1, 2]) == pytest.approx(1.5)


def test_a_model_that_no_cut_improves_keeps_its_own():
    assert cut("acc", [-5, -4], [1, 2]) == 0


@pytest.mark.parametrize("aim", ["fpr=5", "fpr=nan", "recall=0", "1", "auroc", "tpr=0.5", ""])
def test_bad_aims(aim):
    with pytest.raises(InputError, match=r"Give a rate such as fpr=0\.05"):
        OperatingPoint.parse(aim)
