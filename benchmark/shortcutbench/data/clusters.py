"""Examples that belong together, such as one patient's, and so count as one draw."""

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.int64]


def numbered(clusters: Codes) -> Codes:
    """From 0, in the order in which they first appear, so that a code says nothing of a name."""
    _, firsts, codes = np.unique(clusters, return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[codes]


def effective_size(clusters: Codes) -> float:
    """How many lone examples they are worth if each cluster's are all alike, by Kish's formula."""
    sizes = np.unique(clusters, return_counts=True)[1]
    return float(sizes.sum() ** 2 / (sizes @ sizes))


def effective_count(hits: NDArray[np.bool_], clusters: Codes | None) -> float:
    """How many lone examples would give the share of `hits` as precisely.

    It takes the place of their number in a proportion's interval or test (Korn and Graubard, 1998).
    """
    from scipy.special import ndtri, stdtrit

    if clusters is None or not len(hits):
        return len(hits)
    share, least = hits.mean(), effective_size(clusters)
    residuals = np.bincount(numbered(clusters), hits - share)
    if share in (0, 1) or (count := len(residuals)) == 1:  # Nothing shows how alike they are.
        return least
    design_effect = residuals @ residuals * count / (count - 1) / (len(hits) * share * (1 - share))
    roughness = (stdtrit(count - 1, 0.975) / ndtri(0.975)) ** 2
    return float(max(least, len(hits) / max(design_effect, 1) / roughness))


def rarest_examples(strata: Codes, clusters: Codes) -> Codes:
    """For each cluster in the order of their codes, the example that stands for it.

    A cluster may span strata. It counts for the one that the fewest clusters have, since a split
    or a resample would lose that one first.
    """
    strata, clusters = (np.unique(own, return_inverse=True)[1] for own in (strata, clusters))
    count = strata.max(initial=0) + 1
    spread = np.bincount(np.unique(clusters * count + strata) % count)
    order = np.lexsort((strata, spread[strata], clusters))
    return order[np.unique(clusters[order], return_index=True)[1]]


def draw_folds(
    strata: Codes, clusters: Codes | None, count: int, rng: np.random.Generator
) -> Codes:
    """Each example's fold, from 0. No cluster is parted, and each stratum is dealt out evenly."""
    own = np.arange(len(strata)) if clusters is None else numbered(clusters)
    of_clusters = strata[rarest_examples(strata, own)]
    shuffled = rng.permutation(len(of_clusters))
    dealt = shuffled[of_clusters[shuffled].argsort(kind="stable")]
    return dealt.argsort()[own] % count
