"""Gaussian features with a weak effect of the class and a strong one of a context."""

import numpy as np
import torch


def shortcut_features(count=1500, classes=2, agreement=0.9, context=5.0, signal=2.0, seed=0):
    """Features, labels and contexts. The columns are the classes', the contexts', and noise."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=count)
    shifts = (rng.random(count) > agreement) * rng.integers(1, classes, size=count)
    contexts = (labels + shifts) % classes
    features = rng.normal(size=(count, 2 * classes + 12))
    features[np.arange(count), labels] += signal
    features[np.arange(count), classes + contexts] += context
    return torch.tensor(features).float(), torch.tensor(labels), torch.tensor(contexts)


def in_many_places(agreement=0.93, signal=2.0, shared=True, noise=200, count=3000):
    """Each of two contexts is four kinds of place, which lie as far apart as the contexts do.

    If they are not `shared`, the second class looks different in each, by an effect of its own.
    """
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=count)
    contexts = labels ^ (rng.random(count) > agreement)
    places = 4 * contexts + rng.integers(4, size=count)
    features = rng.normal(size=(count, 9 + noise))
    features[np.arange(count), places] += 6
    features[:, 8] += signal * labels
    if not shared:
        strays = np.flatnonzero(contexts != labels)
        features[strays, 9 + labels[strays]] += 6
    return torch.tensor(features).float(), torch.tensor(labels), torch.tensor(contexts)


def worst_group(answers, labels, contexts):
    groups = np.asarray(labels * (contexts.max() + 1) + contexts)
    right = np.asarray(answers) == np.asarray(labels)
    return (np.bincount(groups, right) / np.bincount(groups)).min()
