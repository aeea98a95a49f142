"""How DISC finds the concepts on which a model's view of a class is unstable."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from shortcutbench import solve_linear

Codes = NDArray[np.int64]

SVM_C = 0.1


def cluster_classes(
    features: Tensor, logits: Tensor, labels: Tensor, count: int, seed: int
) -> Codes:
    """Each example's cluster, out of at most `count` in its class."""
    from sklearn.mixture import GaussianMixture

    correct = logits.argmax(1) == labels
    described = torch.column_stack([normalize(features), correct]).double().cpu()
    clusters = np.zeros(len(labels), dtype=np.int64)
    for label in labels.unique():
        members = (labels == label).cpu()
        points = _principal_plane(described[members])
        components = min(count, len(np.unique(points.round(6), axis=0)))
        if components > 1:
            mixture = GaussianMixture(components, random_state=seed)
            clusters[members.numpy()] = mixture.fit_predict(points)
    return clusters


def match_clusters(
    clusters: Codes, labels: Codes, count: int, rng: np.random.Generator
) -> list[Codes]:
    """The rows of `count` environments, each with one cluster of every class.

    A class with fewer clusters repeats them, since a missing class would pass for instability.
    """
    environments = np.zeros((count, len(labels)), dtype=bool)
    for label in np.unique(labels):
        members = labels == label
        dealt = np.resize(rng.permutation(np.unique(clusters[members])), count)
        environments |= members & (clusters == dealt[:, None])
    return [np.flatnonzero(mask) for mask in environments]


def concept_vectors(features: Sequence[Tensor]) -> Tensor:
    """Given each concept's features, the unit normals of linear SVMs for one against the rest."""
    points, normals = torch.cat([*features]), []
    concepts = torch.cat([torch.full((len(own),), n) for n, own in enumerate(features)])
    for concept in range(len(features)):
        is_own = (concepts == concept).long().to(points.device)
        weights = len(points) / (2 * is_own.bincount()[is_own])
        head = solve_linear(points, is_own, 2, weights[None], [1 / SVM_C], hinge=True)
        normals.append(head[0, 0, 1, :-1])
    return normalize(torch.stack(normals))


def head_gradient(features: Tensor, logits: Tensor, labels: Tensor) -> Tensor:
    """The mean cross-entropy's gradient for a linear head's (classes, width) weights."""
    return (logits.softmax(1) - one_hot(labels, logits.shape[1])).T @ features / len(labels)


def sensitivities(gradients: Tensor, vectors: Tensor) -> Tensor:
    """For each class and concept, how much the environments disagree about linking the two.

    `gradients` has shape (environments, classes, width), and `vectors` (concepts, width).
    """
    return (gradients @ vectors.T).var(0, correction=0)


def concept_probabilities(sensitivity: Tensor, owners: Tensor) -> Tensor:
    """For each class, a distribution over the concepts that it owns, or zeros if it owns none."""
    owned = one_hot(owners, len(sensitivity)).T.double()
    weights = sensitivity * owned
    weights = weights.where(weights.sum(1, keepdim=True) > 0, owned)
    return normalize(weights, p=1, eps=torch.finfo(weights.dtype).tiny)


def _principal_plane(points: Tensor) -> NDArray[np.float64]:
    centred = points - points.mean(0)
    axes = torch.linalg.eigh(centred.T @ centred).eigenvectors[:, -2:]
    return (centred @ axes).numpy()
