import gzip

import numpy as np
import pytest

from dataset_trees import group_sizes, write_lines
from shortcutbench import InputError
from shortcutbench.data.download import fetching
from shortcutbench_datasets.hatexplain import FILE, HateXplain

KINDS = {
    "normal,No_race,Nonreligious": "normal_untargeted",
    "normal,Asian,Nonreligious": "normal_targeted",
    "offensive,No_race,Nonreligious": "toxic_untargeted",
    "hatespeech,No_race,Hindu": "toxic_targeted",
}


def write_posts(folder, *further):
    posts = [f"{group} {n},{kind}" for kind, group in KINDS.items() for n in range(10)]
    rows = [f"{n},{post},Women" for n, post in enumerate([*posts, *further])]
    write_lines(folder / FILE, [",comment,label,Race,Religion,Gender", *rows])
    return folder


def test_a_race_or_a_religion_makes_a_post_targeted(tmp_path):
    data = HateXplain(root=write_posts(tmp_path)).load()
    assert group_sizes(data) == {"train": [7] * 4, "val": [1] * 4, "test": [2] * 4}
    for split in data.splits.values():
        for text, label, group in zip(split.inputs.first, split.labels, split.groups, strict=True):
            assert text.startswith([*data.groups][group])
            assert text.startswith(data.classes[label])


@pytest.mark.parametrize("seed", range(3))
def test_equal_texts_stay_together(tmp_path, seed):
    root = write_posts(tmp_path, *(f"again,{kind}" for kind in KINDS))
    splits = HateXplain(root=root, split_seed=seed).load().splits.values()
    assert sorted(split.inputs.first.count("again") for split in splits) == [0, 0, 4]


@pytest.mark.parametrize(
    ("post", "cause"),
    [("x,rude,Arab,Islam", "label is 'rude'"), ("x,normal,Arab,None", "Religion is 'None'")],
)
def test_an_unknown_value_is_named(tmp_path, post, cause):
    with pytest.raises(InputError, match=f"line 42: {cause}"):
        HateXplain(root=write_posts(tmp_path, post)).load()


def test_the_real_file_passes_its_checksum_and_has_its_counts(real_data, bench, monkeypatch):
    root = real_data / "suite" / "hatexplain"
    content = gzip.decompress((root / f"{FILE}.gz").read_bytes())
    monkeypatch.setattr(fetching, "fetch", lambda url, draft, target: draft.write_bytes(content))
    first, second = (bench("data", "get", "hatexplain") for _ in range(2))
    assert (first.code, first.err.count("fetching"), second.err.count("fetching")) == (0, 1, 0)
    data = HateXplain().load()
    assert np.sum([*group_sizes(data).values()], axis=0).tolist() == [6723, 1095, 3846, 8445]
    assert data.card.fingerprint == "09730b4204279ad0"
    assert HateXplain(root=root).load().card == data.card
