import shutil
from itertools import product

import pytest

from dataset_trees import group_sizes, write_stand_ins
from shortcutbench import InputError
from shortcutbench_datasets.pacs import CLASSES, COMMIT, DOMAINS, PACS


def write_pacs(root):
    write_stand_ins([root / d / c / f"{n}.png" for d, c, n in product(DOMAINS, CLASSES, range(10))])
    return root


def test_every_domain_is_an_attribute_and_an_environment_in_every_split(tmp_path):
    data = PACS(root=write_pacs(tmp_path)).load()
    assert group_sizes(data) == {"train": [7] * 28, "val": [2] * 28, "test": [1] * 28}
    for split in data.splits.values():
        for row, name in enumerate(split.ids):
            domain, label, _ = name.split("/")
            group, attribute = [*data.groups.items()][split.groups[row]]
            assert (data.classes[split.labels[row]], group) == (label, f"{label}_{domain}")
            assert data.environments[split.environments[row]] == attribute == domain


@pytest.mark.parametrize("top", ["kfold", "PACS", f"Homework3-PACS-{COMMIT}/PACS"])
def test_the_seed_changes_the_data_and_the_layout_does_not(tmp_path, top):
    plain = PACS(root=write_pacs(tmp_path / "plain")).load().card
    write_pacs(tmp_path / "packed" / top)
    assert PACS(root=tmp_path / "packed").load().card == plain
    assert PACS(root=tmp_path / "packed", split_seed=1).load().card.fingerprint != plain.fingerprint


def test_a_missing_domain_is_named(tmp_path):
    shutil.rmtree(write_pacs(tmp_path) / "sketch")
    with pytest.raises(InputError, match=r"no images in .*sketch/dog"):
        PACS(root=tmp_path).load()


def test_the_real_data_has_the_published_domains(real_data, bench):
    archive = real_data / "suite" / "pacs" / "pacs_128px.tar.gz"
    done = bench("data", "get", "pacs", "--from", archive)
    assert (done.code, "not the published" in done.err) == (0, False)
    domains = [code for split in PACS().load().splits.values() for code in split.environments]
    assert [domains.count(code) for code in range(4)] == [2048, 2344, 1670, 3929]
