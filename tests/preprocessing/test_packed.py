import numpy as np

from shortcutbench import Vectors
from shortcutbench.preprocessing.columns.packed import PackedVectors

PACKED = PackedVectors(
    np.array([[2, 0.5, 0], [-1, -1, 1], [0, 3, -1]], np.float32), np.array([3, 0, 2])
)
WHOLE = [[0, 0, 1, 0.5, 1, 0], [0, 0, 0, -1, 0, 1], [1, 0, 0, 3, 0, 0]]


def test_a_code_becomes_one_hot_and_an_unseen_one_all_zeros():
    assert PACKED[:].tolist() == WHOLE
    assert PACKED[np.array([2, 0])].tolist() == [WHOLE[2], WHOLE[0]]


def test_packing_changes_no_fingerprint(monkeypatch):
    expected = Vectors(WHOLE).digest(), Vectors(WHOLE).identities()
    monkeypatch.setattr("shortcutbench.data.vectors.BLOCK_ENTRIES", 6)
    assert (Vectors(PACKED).digest(), Vectors(PACKED).identities()) == expected
