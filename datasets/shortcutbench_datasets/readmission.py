from collections import Counter
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from shortcutbench import ColumnRules, Data, DataTable, FolderDataset, Split, Vectors, read_columns
from shortcutbench_datasets._shared.examples import crossed, train_test_split
from shortcutbench_datasets._shared.holding_out import Indices

CLASSES = ("not_readmitted", "readmitted")
OUTCOMES = {"NO": 0, ">30": 1, "<30": 1}
SOURCES = {
    "1": "physician",
    "2": "clinic",
    "3": "hmo",
    "4": "hospital",
    "5": "nursing_facility",
    "6": "other_facility",
    "8": "court",
    "9": "not_available",
    "10": "critical_access_hospital",
    "11": "normal_delivery",
    "13": "sick_baby",
    "14": "extramural_birth",
    "17": "unrecorded",
    "20": "not_mapped",
    "22": "same_hospital",
    "25": "surgery_center",
    "7": "emergency_room",
}
"""Where a patient was admitted from, by its code. The last is out of distribution."""
QUANTITIES = (
    *("time_in_hospital", "num_lab_procedures", "num_procedures", "num_medications"),
    *("number_outpatient", "number_emergency", "number_inpatient", "number_diagnoses"),
)
CATEGORIES = (
    *("race", "gender", "age", "weight", "admission_type_id", "discharge_disposition_id"),
    *("payer_code", "medical_specialty", "diag_1", "diag_2", "diag_3", "max_glu_serum"),
    *("A1Cresult", "metformin", "repaglinide", "nateglinide", "chlorpropamide", "glimepiride"),
    *("glipizide", "glyburide", "tolbutamide", "pioglitazone", "rosiglitazone"),
    *("acarbose", "miglitol", "tolazamide", "insulin"),
    *("glyburide-metformin", "glipizide-metformin", "metformin-pioglitazone"),
    *("change", "diabetesMed"),
)
"""Without the six drugs that no training stay has."""
CODES = ("admission_type_id", "discharge_disposition_id")
MIN_SHARE = 0.01
"""Of the training rows. As in TableShift, a column's rarer values become one category."""
TABLESHIFT_SEED = 264738
FILE = "diabetic_data.csv"


class Readmission(FolderDataset):
    """Will a patient with diabetes return to hospital? None in training came as an emergency.

    The task, features and splits are TableShift's. `val_ood` and `test_ood` hold the stays that
    began in the emergency room. The source of admission is both the attribute and the environment,
    and is no feature. Stays without a race are left out.
    """

    name = "readmission"
    citation = "Strack et al., 2014; Gardner, Popovic and Schmidt, NeurIPS 2023, arXiv 2312.07577"
    terms = "Those on its page in the UCI Machine Learning Repository, which asks for credit."
    select = "acc"
    columns = ("test.acc", "test_ood.acc")
    urls = (
        "https://archive.ics.uci.edu/ml/machine-learning-databases/00296/dataset_diabetes.zip",
        "https://raw.githubusercontent.com/PranavSharma008/"
        "Re-Admission-of-Diabetic-Patients-after-Discharge/"
        "e04649c4fc3d9164abcf87c915811cca340a09b4/dataset_diabetes.zip",
    )
    checksums = {FILE: "0689e7ec031237dc63031b938805c48377748761a3b26acab621567afa24df97"}
    by_hand = "https://archive.ics.uci.edu/dataset/296 links to the archive."

    group_by: Literal["class_and_source", "source"] = "class_and_source"
    """TableShift's GroupDRO has a group for each source, whatever the class."""
    codes_as_numbers: bool = False
    """Read the admission's type and the discharge as quantities, as TableShift does."""

    def load(self) -> Data:
        path = self.find((".", "dataset_diabetes"), FILE, f"{FILE}.gz")
        features = [*QUANTITIES, *CATEGORIES]
        columns = ["encounter_id", "admission_source_id", "readmitted", *features]
        table = read_columns(path, columns, unique="encounter_id")
        table = table.take(~ColumnRules().is_missing(table["race"]))
        labels = _codes(table, "readmitted", OUTCOMES)
        sources = _codes(table, "admission_source_id", {s: at for at, s in enumerate(SOURCES)})
        *environments, _ = SOURCES.values()
        members = _tableshift_splits(sources == len(environments))

        categories = [name for name in CATEGORIES if not (self.codes_as_numbers and name in CODES)]
        for name in categories:
            table = table.with_texts(name, _pooled(table[name].texts(), members["train"]))
        vectors = Vectors.from_columns(table, features, members["train"], categorical=categories)
        stays = table["encounter_id"].texts()
        groups, codes = {source: source for source in SOURCES.values()}, sources
        if self.group_by == "class_and_source":
            groups, codes = crossed(CLASSES, [*groups], "_from_"), len(SOURCES) * labels + sources
        splits = {
            name: Split(
                ids=[stays[row] for row in own],
                inputs=vectors[own],
                labels=labels[own],
                groups=codes[own],
                environments=None if name.endswith("_ood") else sources[own],
            )
            for name, own in members.items()
        }
        return Data(classes=CLASSES, groups=groups, splits=splits, environments=environments)

    def published_sizes(self) -> dict[str, int]:
        return {"train": 34_288, "val": 4286, "test": 4287, "val_ood": 5664, "test_ood": 50_968}


def _tableshift_splits(is_shifted: NDArray[np.bool_]) -> dict[str, Indices]:
    """Each split's rows, in the file's order."""
    train, held = train_test_split(np.flatnonzero(~is_shifted), 0.2, TABLESHIFT_SEED)
    val, test = train_test_split(held, 0.5, TABLESHIFT_SEED)
    test_ood, val_ood = train_test_split(np.flatnonzero(is_shifted), 0.1, TABLESHIFT_SEED)
    members = {"train": train, "val": val, "test": test, "val_ood": val_ood, "test_ood": test_ood}
    return {name: np.sort(rows) for name, rows in members.items() if len(rows)}


def _codes(table: DataTable, column: str, codes: dict[str, int]) -> Indices:
    found = np.array([codes.get(name, -1) for name in ColumnRules().names(table[column]).by_row()])
    for row in np.flatnonzero(found < 0):
        raise table[column].error(row, f"Use one of {', '.join(codes)}.")
    return found


def _pooled(cells: list[str], train: Indices) -> list[str]:
    counts = Counter(map(cells.__getitem__, train.tolist()))
    common = {cell for cell, count in counts.items() if count >= MIN_SHARE * len(train)}
    return [cell if cell in common else "rare" for cell in cells]
