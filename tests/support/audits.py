"""Made-up data with and without a shortcut, and audits of given answers."""

import numpy as np
import pandas as pd

from shortcutbench.audit.examples import AuditedExamples
from shortcutbench.audit.findings import Findings
from shortcutbench.export.answers import Answers


def biased_loans(rows, agreement, seed=0):
    """The region agrees with the label so often, and the income says less about it."""
    random = np.random.default_rng(seed)
    repaid = random.integers(2, size=rows)
    north = np.where(random.random(rows) < agreement, repaid, 1 - repaid)
    return pd.DataFrame(
        {
            "age": random.integers(18, 80, rows),
            "income": (1.5 * repaid + random.normal(size=rows)).round(3),
            "region": np.array(["south", "north"])[north],
            "sex": random.choice(["f", "m"], rows),
            "repaid": np.array(["no", "yes"])[repaid],
        }
    )


def gaussians(rows, seed=0):
    """Two classes that differ in x0 alone. No model can beat 90%."""
    random = np.random.default_rng(seed)
    labels, points = random.integers(2, size=rows), random.normal(size=(rows, 8))
    points[:, 0] += (2 * labels - 1) * 1.28
    return pd.DataFrame(points.round(4)).add_prefix("x").assign(label=labels)


def findings_of(inputs, traits, labels, wrong, classes=("a", "b"), name="model", **described):
    """Of a model that takes the `wrong` examples for the next class."""
    names = [f"{name}{row}" for row in range(len(inputs))]
    examples = AuditedExamples(name, inputs, names, names, classes, labels, **described)
    answers = Answers(classes, ((labels + wrong) % len(classes))[examples.audited])
    return Findings(name, examples, traits, answers)
