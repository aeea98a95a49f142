import gzip
import zipfile

import pandas as pd
import pytest
from sklearn.model_selection import train_test_split

from shortcutbench import InputError
from shortcutbench.data import install
from shortcutbench_datasets.readmission import CATEGORIES, FILE, QUANTITIES, Readmission


@pytest.fixture
def stays():
    rows = [
        {
            "encounter_id": f"{n}",
            "patient_nbr": n,
            **dict.fromkeys(CATEGORIES, "No"),
            **dict.fromkeys(QUANTITIES, n % 4),
            "race": "Asian" if n % 50 else "?",
            "admission_source_id": [1, 7, 17][n % 3],
            "discharge_disposition_id": 1 + n % 2,
            "diag_1": f"V{n}" if n % 4 == 0 else 428,
            "readmitted": ["NO", "NO", "NO", ">30", "<30"][n % 5],
        }
        for n in range(303)
    ]
    return pd.DataFrame(rows).set_index("encounter_id")


def load(stays, folder):
    stays.to_csv(folder / FILE)
    return Readmission(root=folder).load()


def test_the_splits_are_those_of_scikit_learn_with_tableshifts_seed(stays, tmp_path):
    def split(rows, share):
        return train_test_split(rows, test_size=share, random_state=264738)

    known = stays[stays.race != "?"]
    train, held = split(known[known.admission_source_id != 7], 0.2)
    test_ood, val_ood = split(known[known.admission_source_id == 7], 0.1)
    data = load(stays, tmp_path)
    assert [*data.splits] == ["train", "val", "test", "val_ood", "test_ood"]
    expected = [train, *split(held, 0.5), val_ood, test_ood]
    assert [{*own.ids} for own in data.splits.values()] == [{*own.index} for own in expected]


def test_the_source_makes_the_groups_and_environments(stays, tmp_path):
    data = load(stays, tmp_path)
    names = {1: "physician", 7: "emergency_room", 17: "unrecorded"}
    for name, split in data.splits.items():
        rows = stays.loc[split.ids]
        sources = rows.admission_source_id.map(names)
        assert split.labels.tolist() == (rows.readmitted != "NO").tolist()
        labels = [data.classes[label] for label in split.labels]
        expected = [f"{label}_from_{source}" for label, source in zip(labels, sources, strict=True)]
        assert [[*data.groups][group] for group in split.groups] == expected
        if not name.endswith("_ood"):
            assert [data.environments[code] for code in split.environments] == sources.tolist()


def test_codes_are_categories_and_rare_ones_are_pooled(stays, tmp_path):
    encoder = load(stays, tmp_path).splits["train"].inputs.encoder
    columns = dict(zip(encoder.names, encoder.columns, strict=True))
    assert columns["discharge_disposition_id"].categories == ["1", "2"]
    assert columns["diag_1"].categories == ["428", "rare"]
    assert not {"encounter_id", "patient_nbr", "admission_source_id", "readmitted"} & {*columns}


@pytest.mark.parametrize(("column", "value"), [("readmitted", "soon"), ("admission_source_id", 99)])
def test_an_unknown_code_is_named(stays, tmp_path, column, value):
    stays.loc["3", column] = value
    with pytest.raises(InputError, match=f"line 5: {column} is '{value}'"):
        load(stays, tmp_path)


def test_always_no_gives_tableshifts_figures_on_the_real_file(real_data, monkeypatch):
    packed = real_data / "suite" / "diabetes_readmission" / "dataset_diabetes" / f"{FILE}.gz"

    def serve(url, draft, target):
        with zipfile.ZipFile(draft, "w") as zipped:
            zipped.writestr(f"dataset_diabetes/{FILE}", gzip.decompress(packed.read_bytes()))

    monkeypatch.setattr(install, "fetch", serve)
    install.download(dataset := Readmission(), None, None)
    data = dataset.load()
    assert data.card.loaded_sizes == dataset.published_sizes()
    shares = [(data.splits[name].labels == 0).mean() for name in ("test", "test_ood")]
    assert shares == pytest.approx([0.584, 0.506], abs=5e-4)
    assert data.card.fingerprint == "22eff45c28e0ce6d"
