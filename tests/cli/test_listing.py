import pytest


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("methods", {"erm", "balanced", "group_dro", "mgda", "cpt", "sample_spy"}),
        ("tunings", {"full", "head", "visual_prompt"}),
        ("datasets", {"colored_digits", "waterbirds"}),
        ("selection_rules", {"worst_group_acc", "worst_class_acc", "acc", "auroc", "last"}),
    ],
)
def test_plugins_are_listed_with_a_summary(bench, kind, names):
    listed = bench("list", kind, "--json").json()
    assert names <= {plugin["name"] for plugin in listed}
    assert all(plugin["summary"] and plugin["version"] for plugin in listed)
    assert all(f"| {name} " in bench("list", kind).out for name in names)


def test_data_show(bench):
    shown = bench("data", "show", "colored_digits", "--json").json()
    assert shown["splits"]["train"]["size"] == sum(shown["splits"]["train"]["groups"].values())
    text = bench("data", "show", "colored_digits").out
    assert "| all        | 1,000 | 300 | 497  |" in text
    assert shown["fingerprint"] in text


def test_data_show_refuses_what_a_sweep_would(bench):
    assert "Did you mean 'waterbirds'?" in bench("data", "show", "waterbird").refusal()
    assert "Did you mean 'root'?" in bench("data", "show", "waterbirds", "--set", "rot=.").refusal()
    assert "run `bench data get waterbirds`" in bench("data", "show", "waterbirds").refusal()
