"""Every installed plugin keeps the contract, and each of its checks can fail."""

import json
from functools import cache
from pathlib import Path

import pytest

from shortcutbench.plugins import registry
from shortcutbench.testing.harness import Harness
from shortcutbench.testing.suite import CHECKS, plugins_under_test, run_check, run_checks

BROKEN = Path(__file__).parents[1] / "support" / "broken_plugins.py"
STATEFUL = BROKEN.with_name("stateful_methods.py")
PACKED = {"erm", "balanced", "upweight", "group_dro", "logit_adjustment", "cpt"}
METHODS = [
    *((name, "") for name in registry.installed("methods") if not name.startswith("sample_")),
    ("cpt", "form=epo"),
    ("cpt", 'c={"between":[{},{"dark_red":4}]}'),
    ("logit_adjustment", "by=group"),
    ("group_dro", "form=argmax"),
    ("dpe", "subsets=classes"),
]
INSTALLED = [
    *(("methods", *method) for method in METHODS),
    *(
        (kind, n, "")
        for kind in ("group_sources", "backbones", "tunings", "selection_rules", "metrics")
        for n in registry.installed(kind)
        if n != "given"
    ),
    ("datasets", "colored_digits", ""),
]
SMALL = {"random_features": 64, "images_per_concept": 2, "head_steps": 12, "heads": 3, "rounds": 2}
"""Settings whose defaults are too slow for a test."""

VIOLATIONS = [
    ("peeks", "trains", "sets `needs_groups = True` sees group labels (FILE, line 25)"),
    ("undeclared", "trains", "declare it in the class with the line `_averages: Tensor`"),
    ("idle", "trains", "its steps changed no weight"),
    ("unseeded", "repeats", "two runs of one trial differ"),
    ("reseeds", "repeats", "two seeds give the same weights"),
    ("forgets", "resumes", "it ends differently. A checkpoint cannot hold _seen."),
    ("counts_in_a_module", "resumes", "but not in its plain attributes"),
    ("late_optimizer", "resumes", "Make it in `setup`"),
    ("keeps_a_global", "packs", "a pack gives other results"),
    ("rewires", "reloads", "predicts otherwise"),
    ("assumes_pixels", "works_on_texts", "(FILE, line 157)"),
    ("thaws", "leaves_frozen_parts", "changed, and no record would hold that"),
    ("mixes", "allows_micro_batches", "they give other weights"),
    ("variance", "survives_scarce_groups", "not finite"),
    ("boasts", "declares_its_groups", "Remove `needs_groups`"),
    ("bad_space", "has_a_valid_search_space", "rate: unknown key"),
    ("mixing_tuning", "gives_group_gradients", "differ from separate backward passes"),
    ("not_cacheable", "declares_its_encoder", "it overrides `build`"),
    ("float_labels", "loads", "no integers"),
    ("drifts", "loads_the_same", "two loads differ"),
    ("twins", "has_distinct_ids", "2 train examples have the id 'a'"),
    ("four_channels", "has_readable_inputs", "the train images have 4 channels"),
    ("bad_columns", "can_be_scored", "there is no test.acc"),
    ("unscored", "scores", "`score` returned nan"),
    ("lowest", "prefers_higher_scores", "Negate `score`"),
    ("decorated", "uses_its_settings", "no other value of strength changed a weight"),
    ("assumes_a_grid", "works_on_vectors", "IndexError"),
    ("unseeded_network", "declares_its_seed", "Set `seeded = True`"),
    ("in_points", "computes", "widen `bounds`"),
    ("ignores_counts", "resamples", "its intervals would be wrong"),
    ("error_rate", "declares_its_direction", "Set `higher_is_better = False`"),
    ("best_group", "declares_its_evaluation_groups", "Set `needs_groups = True`"),
    ("third_value", "assigns", "an index into ['a', 'b']"),
    ("tosses", "repeats_its_groups", "two runs give different groups"),
    ("reads_the_files", "ignores_hidden_attributes", "other hidden attributes give other"),
    ("modest", "declares_its_attributes", "Remove `needs_groups`"),
    ("by_brightness", "assigns_texts_and_vectors", "Error"),
    ("secretive", "declares_validation_groups", "Set `needs_groups = True`"),
]
CHECKS_BY_NAME = {check.__name__: check for checks in CHECKS.values() for check in checks}


@pytest.fixture(scope="module")
def harness():
    with Harness() as harness:
        yield harness


@pytest.fixture(scope="module")
def tested(harness):
    @cache
    def make(kind, name, setting):
        plugin = registry.load(kind, name)
        small = [f"{k}={json.dumps(v)}" for k, v in SMALL.items() if k in plugin.model_fields]
        small += ["rounds=6"] * (name == "gsr")
        return plugins_under_test([plugin], [*small, *setting.split()], harness)[0]

    return make


@pytest.mark.parametrize(("kind", "name", "setting"), INSTALLED)
def test_an_installed_plugin_keeps_the_contract(tested, kind, name, setting):
    found = list(run_checks(tested(kind, name, setting)))
    assert [result for result in found if result.status == "FAILED"] == []
    if kind == "methods":
        plugin = registry.load(kind, name)
        for_images = plugin.needs_pixels or plugin.needs_text_tower or plugin.needs_head == "text"
        refused = ["texts"] * for_images + ["vectors"] * (for_images or name == "pretrained")
        expected = [f"it does not take {inputs}" for inputs in refused]
        expected += ["it has none"] * (not plugin.search_space)
        skipped = [result.cause for result in found if result.status == "skipped"]
        alone = [cause for cause in skipped if cause.startswith("it trains alone")]
        assert not (alone and name in PACKED and "between" not in setting), alone
        assert [c for c in skipped if "no numbers" not in c and c not in alone] == expected


@pytest.mark.parametrize("name", ["weigher", "added_weigher", "centred", "tempered"])
@pytest.mark.parametrize("check", ["resumes", "leaves_frozen_parts"])
def test_a_method_may_keep_modules_and_optimisers_of_its_own(harness, name, check):
    plugins = [plugin for plugin in registry.use_file(STATEFUL) if plugin.name == name]
    result = run_check(CHECKS_BY_NAME[check], *plugins_under_test(plugins, [], harness))
    assert (result.status, result.cause) == ("ok", "")


def test_no_two_methods_give_the_same_model(tested):
    models = {}
    for method in METHODS:
        logits = tested("methods", *method).last.logits["test"]
        twins = [other for other, seen in models.items() if abs(seen - logits).max() < 1e-5]
        # The fixtures' classes are equally frequent, so their priors adjust nothing.
        assert twins == [("erm", "")] * (method == ("logit_adjustment", "")), method
        models[method] = logits


@pytest.mark.parametrize(("name", "check", "cause"), VIOLATIONS, ids=[b[0] for b in VIOLATIONS])
def test_a_broken_plugin_fails_its_check(harness, name, check, cause):
    plugins = [plugin for plugin in registry.use_file(BROKEN) if plugin.name == name]
    result = run_check(CHECKS_BY_NAME[check], *plugins_under_test(plugins, [], harness))
    assert result.status == "FAILED"
    assert cause.replace("FILE", str(BROKEN)) in result.cause


def test_every_check_has_been_seen_to_fail():
    assert {check for _, check, _ in VIOLATIONS} == set(CHECKS_BY_NAME)
