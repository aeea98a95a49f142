import csv
import io

import numpy as np
import pandas as pd
import pytest

from shortcutbench import InputError
from shortcutbench.preprocessing.warnings import keeping_warnings
from shortcutbench_datasets.table import TableDataset
from vector_tables import loans, vector_sweep


def visits(patients=100):
    random, size = np.random.default_rng(0), 4 * patients
    table = pd.DataFrame({"note": [f"note {n}" for n in range(size)], "x": random.random(size)})
    table["patient"] = random.permutation([f"p{n % patients}" for n in range(size)])
    table["label"] = np.where(random.random(size) < 0.1, "ill", "well")
    return table


def load(table, **settings):
    table.to_csv("visits.csv", index=False)
    inputs = {} if "features" in settings else {"text": "note"}
    return TableDataset(
        path="visits.csv", **inputs, **{"keep_together": "patient"} | settings
    ).load()


def places(table, **settings):
    """Each patient's splits."""
    found = {}
    for name, split in load(table, **settings).splits.items():
        for row in (int(own.removeprefix("row-")) - 1 for own in split.ids):
            found.setdefault(table.patient.iloc[row], set()).add(name)
    return found


def test_a_patient_is_in_one_split_whatever_the_order_of_the_rows():
    found = places(table := visits())
    assert {len(own) for own in found.values()} == {1}
    assert found == places(table[::-1]) != places(table, split_seed=1)
    sizes = load(table).card.group_sizes
    for split in ("val", "test"):
        assert 52 <= sum(sizes[split].values()) <= 60
        assert sizes[split]["ill"] >= 4


def test_patients_who_share_a_copy_stay_together_unless_most_do():
    table = visits()
    firsts = table.drop_duplicates("patient").index
    table.loc[firsts, "note"] = [f"copy {n // 2}" for n in range(100)]
    found = places(table)
    assert all(found[a] == found[b] for a, b in table.patient[firsts].to_numpy().reshape(-1, 2))
    table.loc[firsts, "note"] = "Thanks"
    assert places(table) == places(visits())


def test_given_splits_that_part_a_patient_are_refused():
    table = visits()
    table["split"] = np.where(table.patient.isin(["p1", "p2"]), "test", "train")
    assert {len(own) for own in places(table).values()} == {1}
    rows = table.index[table.patient == "p2"]
    table.loc[rows[0], "split"] = "train"
    where = rf"'p2' is in train \(line {rows[0] + 2}\) and in test \(line {rows[1] + 2}\)"
    with pytest.raises(InputError, match=f"part 1 of the 100 values of patient.* {where}"):
        load(table)


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({"patient": "p"}, {}, "no group has two different values of patient"),
        ({"patient": ""}, {}, "line 2: patient is empty"),
        ({}, {"keep_together": "patinet"}, "patinet"),
        ({}, {"positive": "sick"}, "one of two classes, and these are ill, well"),
    ],
)
def test_bad_input(change, settings, message):
    with pytest.raises(InputError, match=message):
        load(visits().assign(**change), **settings)


def test_a_pattern_leaves_the_column_out_and_a_forgotten_one_is_named():
    table = visits().drop(columns="note")
    with keeping_warnings() as warnings:
        assert load(table, features="*").card.width == 1
        load(table.drop_duplicates("patient"), features="*", keep_together=None)
        assert "keep_together" not in str(warnings)
        load(table, features="*", keep_together=None)
    assert "Add `keep_together: patient`" in str(warnings)


def test_the_positive_class_comes_second():
    usual, turned = (load(visits(), positive=name) for name in ("well", "ill"))
    assert (usual.classes, turned.classes) == (["ill", "well"], ["well", "ill"])
    assert turned.card.group_sizes["train"]["ill"] < turned.card.group_sizes["train"]["well"]


def test_tables_and_compact_copies_resample_the_customers(sweep, sweep_file, bench):
    table = loans().assign(income=lambda own: own.income + own.age / 10, customer=range(240))
    pd.concat([table] * 9).to_csv("loans.csv", index=False)
    assert sweep(sweep_file(vector_sweep(split="part", keep_together="customer"))).code == 0
    assert bench("archive", "runs/tiny").code == 0
    options = "--intervals", "--columns=acc", "--format=csv"
    full, compact = (bench("table", own, *options).out for own in ("runs/tiny", "results/tiny"))
    assert full == compact
    (row,) = csv.DictReader(io.StringIO(full))
    low, high = (float(row[title]) for title in row if title.endswith((" low", " high")))
    share = (low + high) / 200
    assert high - low > 0.9 * 392 * (share * (1 - share) / 60) ** 0.5  # Not of 540 rows.
