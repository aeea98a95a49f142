"""What `large_tables` compares with: pandas and scikit-learn, as their manuals use them.

`python table_peers.py JOB FILE` does one job. Each imports only what it needs, since that is timed.
"""

import json
import sys

import numpy as np
import pandas as pd

BINS, BATCH_SIZE = 15, 128


def score(path: str) -> None:
    """Print what `bench score --json` does, for the columns label, prediction, site and p."""
    from sklearn import metrics

    frame = pd.read_csv(path)
    actual, predicted, p = frame.label, frame.prediction, frame.p
    frame["correct"] = actual == predicted
    frame["loss"] = -np.log(p.where(actual == 1, 1 - p))
    confidence = p.where(predicted == 1, 1 - p)
    gaps = (confidence - frame.correct).groupby(np.ceil(confidence * BINS)).sum()
    groups = frame.groupby(["label", "site"]).agg(
        group_acc=("correct", "mean"), group_loss=("loss", "mean"), group_size=("loss", "size")
    )
    false_rate, recall, _ = metrics.roc_curve(actual, p, drop_intermediate=False)
    found = {
        "acc": frame.correct.mean(),
        "auroc": metrics.auc(false_rate, recall),
        "ece": gaps.abs().sum() / len(frame),
        "loss": frame.loss.mean(),
        "macro_f1": metrics.f1_score(actual, predicted, average="macro"),
        "mcc": metrics.matthews_corrcoef(actual, predicted),
        "mean_group_acc": groups.group_acc.mean(),
        "p10_group_acc": groups.group_acc.quantile(0.1),
        "worst_class_acc": frame.groupby("label").correct.mean().min(),
        "worst_group_acc": groups.group_acc.min(),
        "worst_group_auroc": min(
            metrics.roc_auc_score(own.label, own.p) for _, own in frame.groupby("site")
        ),
    }
    found |= {f"recall_at_{n}pct_fpr": recall[false_rate <= n / 100].max() for n in (1, 5, 10)}
    for (label, site), row in groups.iterrows():
        found |= {f"{name}.label={label}, site={site}": value for name, value in row.items()}
    print(json.dumps(found))


def first_step(path: str) -> None:
    """Split, encode all three splits, and take a step. Many categories make the matrix sparse."""
    import torch
    from sklearn.compose import ColumnTransformer, make_column_selector
    from sklearn.impute import SimpleImputer
    from sklearn.model_selection import train_test_split
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler
    from torch.nn import Linear, ReLU

    frame = pd.read_csv(path)
    groups = frame.groupby(["label", "site"]).ngroup()
    train, rest = train_test_split(frame, test_size=0.3, stratify=groups, random_state=0)
    held_out = train_test_split(rest, test_size=0.5, stratify=groups[rest.index], random_state=0)
    numeric = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    categorical = OneHotEncoder(handle_unknown="ignore", dtype=np.float32)
    encoder = ColumnTransformer(
        [
            ("numeric", numeric, make_column_selector("^x", dtype_include="number")),
            ("categorical", categorical, make_column_selector("^x", dtype_exclude="number")),
        ]
    )
    inputs = [encoder.fit_transform(train), *map(encoder.transform, held_out)]
    batch = inputs[0][:BATCH_SIZE]
    batch = torch.tensor(batch.toarray() if hasattr(batch, "toarray") else batch).float()
    layers = Linear(batch.shape[1], 128), ReLU(), Linear(128, 128), ReLU(), Linear(128, 2)
    model = torch.nn.Sequential(*layers)
    optimizer = torch.optim.Adam(model.parameters())
    labels = torch.tensor(train.label.to_numpy()[:BATCH_SIZE])
    torch.nn.functional.cross_entropy(model(batch), labels).backward()
    optimizer.step()
    print(inputs[0].shape[1])


if __name__ == "__main__":
    {"score": score, "first_step": first_step}[sys.argv[1]](sys.argv[2])
