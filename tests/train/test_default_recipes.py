from pathlib import Path

import numpy as np
import pytest

from commands import plan
from shortcutbench import DefaultRecipe, InputError
from shortcutbench.config.sweep_file import read_sweep
from shortcutbench.models.tunings.default_recipe import rate_by_size
from shortcutbench.testing.harness import train
from shortcutbench.train.recipe import Recipe

ROOT = Path(__file__).parents[2]
SUPPLIED = DefaultRecipe(lr=0.02, schedule="cosine", epochs=4, min_steps=10, max_steps=1000)
PLAIN_SGD = {"optimizer": "sgd", "lr": 1e-3, "schedule": "constant", "warmup": 0}
PLUGINS = """
from shortcutbench import DefaultRecipe, Method, Tuning

class Stepless(Method):
    name = "stepless"
    takes_steps = False

class Silent(Tuning):
    name = "silent"

class Opinionated(Tuning):
    name = "opinionated"

    def default_recipe(self, data, checkpoint_bytes):
        return DefaultRecipe(lr=0.5 if checkpoint_bytes else -1, min_steps=1, epochs=32)
"""
MLP = "model: {backbone: mlp, image_size: 8}"


@pytest.fixture
def only_trial(sweep_file, tmp_path):
    (tmp_path / "mine.py").write_text(PLUGINS)

    def make(train="null", method="erm", more=""):
        file = sweep_file(f"plugins: mine.py\nmethod: {method}\ntrain: {train}\n{more}")
        (trial,) = plan(file).trials.values()
        return trial

    return make


def optimization(recipe):
    return recipe.model_dump(include={*PLAIN_SGD})


@pytest.mark.parametrize(
    ("written", "examples", "length"),
    [
        ({}, 800, (100, None)),
        ({"batch_size": 8}, 800, (400, None)),
        ({"lr": 0.5}, 800, (100, None)),
        ({}, 8, (10, None)),
        ({}, 10**6, (1000, None)),
        ({"steps": 7}, 800, (7, None)),
        ({"epochs": 2}, 800, (None, 2)),
    ],
)
def test_the_budget_follows_the_data_unless_it_is_given(written, examples, length):
    recipe = Recipe.parse(written).completed(SUPPLIED, examples)
    assert (recipe.steps, recipe.epochs) == length


@pytest.mark.parametrize("named", [{"optimizer": "adam"}, {"lr": 0.5}, {"momentum": 0.5}])
def test_a_recipe_that_names_an_optimiser_or_a_rate_is_left_as_it_is(named):
    written = Recipe.parse({"steps": 5} | named)
    assert written.completed(SUPPLIED, 800).identity() == {"steps": 5} | named


def test_a_written_key_wins_over_the_supplied_one_even_at_its_default():
    recipe = Recipe(schedule="constant").completed(SUPPLIED, 800)
    assert optimization(recipe) == PLAIN_SGD | {"optimizer": "adamw", "lr": 0.02, "warmup": 0.1}


@pytest.mark.parametrize(
    ("megabytes", "rate"),
    [(0, 3e-4), (18, 3e-4), (89, 9e-5), (440, 3e-5), (1340, 1e-5), (30_000, 1e-5)],
)
def test_a_larger_checkpoint_gets_a_lower_rate(megabytes, rate):
    assert rate_by_size(megabytes * 10**6, tiny=3e-4, base=3e-5) == rate


@pytest.mark.parametrize(("length", "rate"), [(0.01, 1e-2), (1, 1e-2), (14, 3e-3), (44, 1e-3)])
def test_a_head_on_longer_embeddings_gets_a_lower_rate(tmp_path, length, rate):
    np.save(tmp_path / "vectors.npy", length * np.eye(40))
    (tmp_path / "rows.csv").write_text("label\n" + "a\nb\n" * 20)
    file = tmp_path / "bare.yaml"
    file.write_text(
        "dataset: {name: table, path: rows.csv, embedding: vectors.npy}\n"
        "model: {backbone: identity}\nmethod: erm"
    )
    assert {trial.recipe.lr for trial in plan(file).trials.values()} == {rate}


def test_a_key_stands_for_the_values_in_effect(only_trial):
    supplied = only_trial("{steps: 6}")
    in_effect = supplied.values()["train"]
    assert in_effect["optimizer"] == "adamw"
    assert only_trial(str(in_effect)).key == supplied.key
    # What `{steps: 6}` meant when its records were first stored.
    plain = only_trial("{steps: 6, optimizer: sgd}")
    assert plain.identity()["train"] == {"steps": 6}
    assert plain.key != supplied.key


def test_the_key_of_a_method_without_steps_owes_nothing_to_the_tuning(only_trial):
    trials = [only_trial(train, "stepless") for train in ("null", "{steps: 1}", "{lr: 0.1}")]
    assert [trial.identity()["train"] for trial in trials] == [{}] * 3


def test_a_stage_follows_the_trial_unless_it_names_a_rate(only_trial):
    def stage(settings):
        trial = only_trial(method=f"{{name: jtt, first_stage_budget: 0.5, {settings}}}")
        assert trial.earlier_runs["erm"].recipe.steps == trial.recipe.steps // 2
        return optimization(trial.earlier_runs["erm"].recipe)

    assert stage("") == optimization(only_trial().recipe) != PLAIN_SGD
    assert stage("first_stage_train: {lr: 0.5}") == PLAIN_SGD | {"lr": 0.5}


def test_a_stage_on_another_model_takes_that_tunings_recipe(only_trial):
    def stage(of_trial, own):
        source = f"groups: {{name: errors, budget: 1, model: {{tuning: full}}, train: {own}}}"
        return only_trial(of_trial, more=source).inference.runs[0]

    supplied = stage("{lr: 0.1}", "{}")
    default = supplied.model.default_recipe(supplied.card)
    assert (supplied.recipe.lr, supplied.recipe.steps) == (default.lr, default.min_steps)
    assert default.lr != only_trial().recipe.lr
    assert optimization(stage("{lr: 0.1}", "{steps: 4}").recipe) == PLAIN_SGD


@pytest.mark.parametrize(
    ("backbone", "tuning"), [("mlp", "full"), ("identity", "head"), ("hf_vit", "head")]
)
def test_the_tuning_follows_the_backbone(only_trial, backbones, backbone, tuning):
    name = backbones / backbone if backbone == "hf_vit" else backbone
    trial = only_trial(more=f"model: {{backbone: {name}, image_size: 8}}")
    named = only_trial(more=f"model: {{backbone: {name}, image_size: 8, tuning: {tuning}}}")
    assert trial.key == named.key


def test_a_users_tuning_gets_a_recipe_and_may_give_its_own(only_trial, backbones):
    model = "model: {{backbone: {}, image_size: 8, tuning: {}}}".format
    assert only_trial(more=model("identity", "silent")).recipe.optimizer == "adamw"
    own = only_trial(more=model(backbones / "hf_vit", "opinionated"))
    assert (own.recipe.lr, own.recipe.steps) == (0.5, own.card.size("train"))
    with pytest.raises(InputError, match=r"model\.tuning\.lr: found -1"):
        only_trial(more=model("mlp", "opinionated"))


def test_a_sweep_with_no_recipe_learns_more_than_plain_sgd(tmp_path):
    file = tmp_path / "bare.yaml"
    file.write_text(f"dataset: colored_digits\n{MLP}\nmethod: balanced")
    trials = plan(file, {"train": {"grid": [{}, {"optimizer": "sgd"}]}}).trials.values()
    supplied, plain = (train(trial).history[-1]["val.acc"] for trial in trials)
    assert supplied > max(0.8, plain + 0.05)


@pytest.mark.slow
def test_no_shipped_sweep_depends_on_a_tunings_recipe():
    """Otherwise a better default would give its trials new keys."""
    for file in [*ROOT.glob("results/*/sweep.yaml"), *ROOT.glob("sweeps/**/*.yaml")]:
        for run in (run for row in read_sweep(file).rows for run in row):
            if run.method.takes_steps or run.source or run.method.stages():
                assert run.recipe.names_optimizer, file
                assert run.recipe.has_length, file
