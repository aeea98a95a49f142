import numpy as np
import pytest

from shortcutbench import Data, InputError, Split, Vectors, draw_folds
from shortcutbench.data.clusters import effective_count
from shortcutbench.train.batches.examples import lent_validation_rows, selecting_validation_rows


def data_with(train, val):
    def split(clusters):
        labels, ids = np.arange(len(clusters)) % 2, [*map(str, range(len(clusters)))]
        inputs = Vectors(np.zeros((len(ids), 1)))
        return Split(ids=ids, inputs=inputs, labels=labels, groups=labels, clusters=clusters)

    splits = {"train": split(train), "val": split(val)}
    return Data(classes=["a", "b"], groups={"a": "", "b": ""}, splits=splits)


def test_a_dataset_may_not_part_a_cluster():
    with pytest.raises(InputError, match="the val example 1 is of a cluster that train has too"):
        data_with(np.array([4, 5]), np.array([6, 5]))


def test_the_lent_half_of_validation_takes_whole_clusters():
    data = data_with(np.array([-1, -2]), clusters := np.arange(60) // 3)
    lent, left = lent_validation_rows(data, 0), selecting_validation_rows(data, 0)
    assert len(lent) == left.sum() == 30
    assert not {*clusters[lent]} & {*clusters[left]}


def test_folds_keep_clusters_whole_and_share_out_a_rare_stratum():
    clusters, strata = np.arange(120) // 4, np.zeros(120, int)
    strata[[1, 50, 99]] = 1
    folds = draw_folds(strata, clusters, 3, np.random.default_rng(0))
    assert not np.ptp(folds.reshape(-1, 4), axis=1).any()
    assert np.bincount(folds).tolist() == [40] * 3
    assert sorted(folds[strata == 1]) == [0, 1, 2]


def test_rows_are_worth_less_the_more_alike_a_clusters_are():
    clusters = np.arange(1000) // 10
    assert effective_count(clusters % 2 == 0, None) == 1000
    assert effective_count(clusters % 2 == 0, clusters) == 100
    assert effective_count(clusters >= 0, clusters) == 100
    assert 950 < effective_count(np.arange(1000) % 2 == 0, clusters) < 1000
