"""Trials in a pack are the trials that they would be alone."""

import math
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch

from commands import plan
from shortcut_table import write_table_sweep
from shortcutbench import read_trials
from shortcutbench.errors import DivergedError
from shortcutbench.records.record import Record
from shortcutbench.stage import Context
from shortcutbench.sweep import combining
from shortcutbench.sweep.combining import _joined, combine
from shortcutbench.sweep.jobs import Job
from shortcutbench.sweep.machine import ResourceRequest
from shortcutbench.sweep.recording import Recording, describe
from shortcutbench.testing.harness import build_stages, same_weights, train
from shortcutbench.train.packs.fitness import pack_key
from shortcutbench.train.packs.packed_model import PackedModel
from shortcutbench.train.packs.stacking import CannotPackError
from shortcutbench.train.run import run_trials
from shortcutbench.train.sources.assignment import Assignment
from shortcutbench.train.stages import stages_of

PLUGINS = Path(__file__).parents[1] / "support" / "packed_methods.py"
RATES = "lr: {grid: [0.01, 0.05]}, weight_decay: {grid: [0, 0.1]}"
METHODS = [
    ("erm", "optimizer: sgd", [0, 1]),
    ("balanced", "optimizer: adam, schedule: cosine, warmup: 0.3", [0]),
    ("upweight", "optimizer: adamw, clip_norm: 0.1", [0, 1]),
    ("{name: group_dro, eta: {grid: [0.01, 1.0]}, adjustment: 2}", "momentum: 0.5", [0, 1]),
    ("{name: group_dro, form: argmax}", "momentum: 0", [0]),
    ("{name: logit_adjustment, by: group, eta: {grid: [0.5, 2.0]}}", "momentum: 0", [0]),
    ("{name: logit_adjustment, by: class}", "momentum: 0", [0]),
    ("{name: cpt, c: {grid: [[1, 1, 1, 1], [4, 1, 1, 4]]}}", "clip_norm: 1", [0, 1]),
    ("{name: cpt, form: epo, epsilon: {grid: [1e-4, 10.0]}}", "clip_norm: 1", [0]),
]


@pytest.fixture
def planned(sweep_file):
    def make(method, recipe="momentum: 0.9", seeds=(0, 1), rates=RATES, tuning="head"):
        block = f"{{steps: 8, eval_every: 4, batch_size: 300, {rates}, {recipe}}}"
        text = f"method: {method}\ntrain: {block}\nseeds: {[*seeds]}"
        settings = {"model.tuning": tuning}
        trials = [*plan(sweep_file(text), settings).trials.values()]
        assert len({*map(pack_key, trials)} - {None}) == 1
        build_stages(stage for trial in trials for stage in stages_of(trial))
        return trials

    return make


def packed(trials, killed_at=math.inf):
    def die(done, total):
        if done == killed_at:
            raise KeyboardInterrupt

    histories = [{} for _ in trials]
    writers = [history.__setitem__ for history in histories]
    seconds = 0 if killed_at < math.inf else math.inf
    return run_trials(trials, Context("cpu", die, seconds), Path("saved"), writers), histories


def last(outcome):
    return outcome.choices["last"].snapshot


@pytest.mark.filterwarnings("error:There is a performance drop")
@pytest.mark.parametrize(("method", "recipe", "seeds"), METHODS)
def test_packed_and_single_trials_agree(planned, method, recipe, seeds):
    trials = planned(method, recipe, seeds)
    for trial, outcome, history in [*zip(trials, *packed(trials), strict=True)][::3]:
        alone = train(trial)
        assert last(outcome).logits["test"] == pytest.approx(
            last(alone.outcome).logits["test"], abs=1e-4
        )
        assert outcome.events == alone.outcome.events
        for row in alone.history:
            steady = {k: v for k, v in row.items() if k.startswith(("train.", "val.loss"))}
            assert {key: history[row["step"]][key] for key in steady} == pytest.approx(
                steady, abs=1e-4
            )


@pytest.mark.parametrize("method", ["group_dro", "cpt"])
def test_a_killed_pack_resumes_to_its_own_undisturbed_result(planned, method):
    trials = planned(method, "optimizer: adam")
    straight, histories = packed(trials)
    with suppress(KeyboardInterrupt):
        packed(trials, killed_at=5)
    resumed, later = packed(trials)
    assert {outcome.resumed_from_step for outcome in resumed} == {5}
    assert [history[8] for history in later] == [history[8] for history in histories]
    for one, other in zip(straight, resumed, strict=True):
        assert same_weights(last(one).weights, last(other).weights)
        assert (one.events, one.choices.keys()) == (other.events, other.choices.keys())


@pytest.mark.parametrize("method", ["erm", "cpt"])
def test_a_trial_that_diverges_harms_no_other(planned, method):
    tame, wild = (
        packed(planned(method, seeds=[0], rates=f"lr: {{grid: [0.01, {rate}]}}, weight_decay: 1"))[
            0
        ]
        for rate in (0.02, 1e30)
    )
    assert isinstance(wild[1], DivergedError)
    assert same_weights(last(tame[0]).weights, last(wild[0]).weights)


def test_a_sweep_packs_by_itself_and_keeps_a_record_for_each(sweep, sweep_file, bench, monkeypatch):
    rates = "lr: {grid: [0.01, 0.05, 1e30]}, weight_decay: 1"
    file = sweep_file(f"method: {{grid: [cpt, jtt]}}\nseeds: [0, 1]\ntrain: {{steps: 6, {rates}}}")
    done = sweep(file)
    assert (done.code, done.err.count("and 5 more in its pack")) == (1, 1)
    monkeypatch.setenv("BENCH_PLAIN", "1")
    assert "in its pack" not in sweep(file, "--out", "plain").err
    packs, plain = (
        bench("trials", out, "--format", "json").json() for out in ("runs/tiny", "plain")
    )
    assert [trial["status"] for trial in packs[:6]] == ["finished"] * 4 + ["diverged"] * 2
    assert [t["test.loss"] for t in packs[:4]] == pytest.approx(
        [t["test.loss"] for t in plain[:4]], abs=1e-4
    )
    assert not [*Path("runs").rglob("*checkpoint.safetensors")]


def test_an_adapter_with_batch_norm_packs(planned):
    trials = planned(
        "cpt", "momentum: 0", rates="lr: {grid: [0.01, 0.05]}", tuning="feature_adapter"
    )
    found, alone = packed(trials)[0][-1], train(trials[-1]).outcome
    assert last(found).logits["test"] == pytest.approx(last(alone).logits["test"], abs=1e-3)


def small_networks(sweep, monkeypatch, method, min_pack=7):
    """Six trials in a pack, if they form one, and then alone."""
    model = {"backbone": {"name": "mlp", "widths": [8]}, "tuning": "full"}
    recipe = {"steps": 12, "eval_every": 4, "lr": {"grid": [0.01, 0.02, 0.03]}}
    file = write_table_sweep(
        train=recipe, model=model, method=method, seeds=[0, 1], plugins=[str(PLUGINS)]
    )
    done = sweep(file)
    monkeypatch.setattr(combining, "MIN_PACK", min_pack)
    assert done.code == sweep(file, "--out", "alone").code == 0, done.err
    found, alone = map(read_trials, ("runs/table", "alone"))
    numbers = alone.filter(regex=r"loss$|^events|^measures").columns
    assert found[numbers].to_numpy() == pytest.approx(alone[numbers].to_numpy(), abs=1e-4)
    return {*found.pack_size}, done.err


@pytest.mark.parametrize("method", ["cpt", "penalised", "counting", "two_updates"])
def test_any_step_that_allows_it_packs_a_small_network(sweep, monkeypatch, method):
    assert small_networks(sweep, monkeypatch, method)[0] == {6}


@pytest.mark.parametrize(
    ("method", "cause"),
    [
        ("branching_late", "data-dependent control flow"),
        ("noisy", "its trials have different seeds"),
        ("listing", "_seen is neither a tensor"),
        ("hooked", "its steps give other weights there"),
    ],
)
def test_the_trials_of_any_other_step_train_alone(sweep, monkeypatch, method, cause):
    sizes, log = small_networks(sweep, monkeypatch, method)
    assert (sizes, cause in log) == ({1}, True), log


def jobs_of(sweep_file, rates, seeds):
    grid = [(n + 1) / 1000 for n in range(rates)]
    text = f"method: erm\nseeds: {[*range(seeds)]}\ntrain: {{steps: 4, lr: {{grid: {grid}}}}}"
    trials = plan(sweep_file(text)).trials.values()
    records = [Record(Path(t.key), describe(t, t.card)) for t in trials]
    return [
        Job(t.key, t.key, ResourceRequest(1, 0), Recording((t,), (record,)), math.inf)
        for t, record in zip(trials, records, strict=True)
    ]


@pytest.mark.parametrize(
    ("rates", "seeds", "places", "shapes"),
    [
        (2, 2, 1, [(1, 1)] * 4),
        (3, 3, 8, [(9, 3)]),
        (12, 4, 1, [(48, 4)]),
        (12, 3, 2, [(18, 3)] * 2),
        (24, 2, 16, [(12, 1)] * 4),
        (90, 1, 1, [(45, 1)] * 2),
    ],
)
def test_packs_fill_the_places_and_part_large_seeds(sweep_file, rates, seeds, places, shapes):
    packs = [
        job.work.trials for job in combine(jobs_of(sweep_file, rates, seeds), lambda _: places, {})
    ]
    assert [(len(pack), len({trial.seed for trial in pack})) for pack in packs] == shapes


def test_an_interrupted_pack_forms_again_when_the_others_are_done(sweep_file):
    def die(done, total):
        if done == 3:
            raise KeyboardInterrupt

    jobs = jobs_of(sweep_file, 12, 4)
    _, pack = combine(jobs, lambda _: 2, {})
    build_stages(stages_of(pack.work.trials[0]))
    with suppress(KeyboardInterrupt):
        pack.work(Context("cpu", die, 0))
    (again,) = combine([job for job in jobs if job.key in pack.members], lambda _: 2, {})
    again.work(Context("cpu", lambda *_: None, math.inf))
    assert {record.result().resumed_from_step for record in again.work.records} == {3}


@pytest.mark.parametrize("ended", [1, 5])
def test_a_pack_that_is_killed_between_its_records_ends_as_an_undisturbed_one(
    sweep, sweep_file, ended
):
    def end(record, result, end=Record.end):
        if len(written := [*Path("runs").rglob("result.json")]) == ended:
            stamps.update({path: path.stat().st_mtime_ns for path in written})
            raise KeyboardInterrupt
        end(record, result)

    file, stamps = sweep_file(f"method: group_dro\nseeds: {[*range(6)]}"), {}
    sweep(file, "--out", "straight")
    with patch.object(Record, "end", end):
        assert sweep(file, "--checkpoint-every", 0).code
    assert sweep(file).code == 0
    trials, straight = map(read_trials, ("runs/tiny", "straight"))
    assert [*trials.resumed_from_step] == [0] * ended + [6] * (6 - ended)
    assert [*trials.pack_size] == [6] * 6
    assert [*trials["test.loss"]] == [*straight["test.loss"]]
    assert stamps == {path: path.stat().st_mtime_ns for path in stamps}
    assert not [*Path("runs").rglob("*checkpoint.safetensors")]


def test_a_pack_runs_on_the_groups_that_a_source_really_gave(planned):
    source = "cpt\ngroups: {name: george, train: {lr: 0.01, weight_decay: 0}}"
    trials = planned(source, seeds=[0])
    stage = next(stage for stage in stages_of(trials[0]) if stage.kind == "groups")
    found = Assignment.read(stage.folder)
    found.codes = {split: [0] * len(codes) for split, codes in found.codes.items()}
    with patch("shortcutbench.train.stages.assignment_of", return_value=found):
        outcomes, _ = packed(trials)
    assert [len(outcome.seen.card.train_groups) for outcome in outcomes] == [2] * 4


def test_a_model_that_reads_pixels_and_a_method_with_its_own_plan_are_not_tried(trial):
    assert pack_key(trial("cpt"))
    assert [*map(pack_key, [trial("subsample"), trial("erm", "bitfit")])] == [None] * 2


def test_a_pack_whose_members_began_again_elsewhere_keeps_whole_histories(sweep_file):
    def run(jobs, stop_at=None):
        def die(done, total):
            if done == stop_at:
                raise KeyboardInterrupt

        pack = _joined(jobs)
        build_stages(stages_of(pack.work.trials[0]))
        with suppress(KeyboardInterrupt):
            pack.work(Context("cpu", die, 0))
        return pack.work.records

    jobs = jobs_of(sweep_file, 7, 1)
    run(jobs, stop_at=3)
    run(jobs[:-1], stop_at=1)
    steps = [[line["step"] for line in record.history()] for record in run(jobs)]
    assert steps == [[1, 2, 3, 4]] * 7


def test_a_setting_that_a_step_changes_in_place_stays_as_it_was(sweep, monkeypatch):
    method = {"name": "halving", "weight": {"grid": [0.5, 1.0]}}
    assert small_networks(sweep, monkeypatch, method, min_pack=13)[0] == {12}


def test_a_method_that_counts_its_own_epochs_trains_alone(sweep, monkeypatch):
    assert small_networks(sweep, monkeypatch, "longer")[0] == {1}


def test_a_diverged_trial_is_not_finished(sweep):
    recipe = {"steps": 6, "lr": {"grid": [0.01, 0.02, 1e30]}, "weight_decay": 1, "optimizer": "sgd"}
    sweep(write_table_sweep(train=recipe, method="finishing", seeds=[0, 1], plugins=[str(PLUGINS)]))
    trials = read_trials("runs/table")
    assert [*trials.status] == ["finished"] * 4 + ["diverged"] * 2
    assert trials.pack_size[0] == 6


@pytest.mark.parametrize("wrap", [torch.tensor, np.array, list])
def test_models_that_hold_different_unregistered_values_do_not_pack(wrap):
    def models(*shifts):
        found = [torch.nn.Linear(2, 2) for _ in shifts]
        for model, shift in zip(found, shifts, strict=True):
            model.trainable, model.shift = dict(model.named_parameters()), wrap([shift])
        return found

    assert len(PackedModel(models(1.0, 1.0)).trainable) == 2
    with pytest.raises(CannotPackError, match="shift"):
        PackedModel(models(1.0, 2.0))
