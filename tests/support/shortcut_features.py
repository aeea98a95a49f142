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


def worst_group(answers, labels, contexts):
    groups = np.asarray(labels * (contexts.max() + 1) + contexts)
    right = np.asarray(answers) == np.asarray(labels)
    return (np.bincount(groups, right) / np.bincount(groups)).min()
