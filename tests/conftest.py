import gc
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from commands import Finished, assignments, plan
from mirrors import InProcess, NoWorker
from processes import BENCH, environment
from shortcutbench.cli.app import main
from shortcutbench.plugins import registry
from shortcutbench.tracking import background
from shortcutbench.tracking.client import (
    configure_mlflow,
    connect,
    open_experiment,
    resolve_uri,
)
from text_files import write_mnli
from tiny_clip import VISION, write_clip
from tiny_text import write_text_models

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")
configure_mlflow()
SLOW_FIXTURES = {"start_bench", "cluster", "real_data"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")
    # Every full collection would otherwise walk all the libraries' objects again.
    gc.freeze()


@pytest.fixture(autouse=True)
def _isolated(tmp_path, tmp_path_factory, monkeypatch):
    """Each test works in its own folder. The stage cache is shared, as it is between sweeps."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("BENCH_DATA", str(tmp_path / "data"))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    # Its process takes seconds to start. Tests that read a sweep's runs ask for `mirrored`.
    monkeypatch.setattr(background, "MirrorProcess", NoWorker)
    torch.set_num_threads(1)
    registry.use_only([])


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("SHORTCUTBENCH_TEST_DATA")
    if not folder:
        pytest.skip("SHORTCUTBENCH_TEST_DATA does not name a folder of real datasets")
    return Path(folder)


@pytest.fixture(scope="session")
def backbones(tmp_path_factory):
    """Tiny networks with random weights, saved as their libraries save them."""
    import timm
    import transformers

    folder = tmp_path_factory.mktemp("backbones")
    torch.manual_seed(0)
    vit = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 4}
    vit |= {"image_size": 8, "intermediate_size": 32, "initializer_range": 0.2}
    configs = {
        "hf_vit": transformers.ViTConfig(**vit),
        "hf_deit": transformers.DeiTConfig(**vit),
        "hf_dinov2": transformers.Dinov2Config(**vit),
        "hf_dinov2_registers": transformers.Dinov2WithRegistersConfig(**vit),
        "hf_resnet": transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1]),
    }
    for name, config in configs.items():
        transformers.AutoModel.from_config(config).save_pretrained(folder / name)
    small = {"patch_size": 4, "embed_dim": 16, "depth": 2, "num_heads": 2}
    for name, architecture, options in [
        ("timm_vit", "vit_tiny_patch16_224", small),
        ("timm_vit_pooled", "vit_tiny_patch16_224", small | {"global_pool": "avg"}),
        ("timm_resnet", "test_resnet", {}),
    ]:
        network = timm.create_model(architecture, **options)
        timm.models.save_for_hf(network, folder / name, model_args=options, safe_serialization=True)
    write_text_models(folder)
    for name, vision in VISION.items():
        write_clip(folder / name, vision)
    return folder


@pytest.fixture
def sweep_file(tmp_path, backbones):
    """Write a sweep that takes a moment. The given YAML comes first, so its lines count from 1."""

    def write(text="method: erm"):
        defaults = {
            "dataset": "colored_digits",
            "model": f"{{backbone: {backbones / 'hf_vit'}, image_size: 8, tuning: head}}",
            "train": "{steps: 6, batch_size: 16, lr: 0.05, eval_every: 3}",
            "resources": "{cpus: 1, gpus: 0}",
        }
        given = {line.partition(":")[0] for line in text.splitlines()}
        rest = [f"{key}: {value}" for key, value in defaults.items() if key not in given]
        path = tmp_path / "tiny.yaml"
        path.write_text("\n".join([text, *rest]) + "\n", encoding="utf-8")
        return path

    return write


@pytest.fixture
def trial(sweep_file, backbones):
    """Plan one trial. Further settings are keywords, with __ for the dots of their paths."""

    def make(method="erm", tuning="head", backbone="hf_vit", **more):
        settings = {"method": method, "model.tuning": tuning}
        settings["model.backbone"] = backbones / backbone
        settings |= {path.replace("__", "."): value for path, value in more.items()}
        (only,) = plan(sweep_file(), settings).trials.values()
        return only

    return make


@pytest.fixture
def text_trial(trial, backbones, tmp_path):
    """As `trial`, on a tiny MNLI. A method that reads bias scores gets a tiny auxiliary model."""
    dataset = {"name": "mnli", "root": write_mnli(tmp_path / "mnli")}

    def make(method="erm", tuning="lora", backbone="hf_bert", **more):
        method = {"name": method} if isinstance(method, str) else method
        if "auxiliary" in registry.load("methods", method["name"]).model_fields:
            method = {"auxiliary": backbones / "hf_bert"} | method
        settings = {"dataset": dataset, "model__image_size": None, "model__max_length": 40}
        return trial(method, tuning, backbone, **settings | more)

    return make


@pytest.fixture(scope="session")
def _empty_store(tmp_path_factory):
    database = tmp_path_factory.mktemp("store") / "mlflow.db"
    open_experiment(f"sqlite:///{database}", "unused")
    return database


@pytest.fixture
def bench(capsys):
    """Run `bench` in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_:
            main([str(argument) for argument in arguments])
        return Finished(exit_.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def sweep(bench, tmp_path, _empty_store):
    """Run `bench sweep --inline`, on a default store whose slow creation is done already."""
    (tmp_path / "runs").mkdir()
    shutil.copy(_empty_store, tmp_path / "runs")

    def run(file, *flags, **settings):
        settings = {path.replace("__", "."): value for path, value in settings.items()}
        overrides = [f"--set={assignment}" for assignment in assignments(settings)]
        return bench("sweep", file, "--inline", *flags, *overrides)

    return run


@pytest.fixture
def mirrored(sweep, monkeypatch):
    """Sweeps in this process write to MLflow, at once. Returns a client of the default store."""
    monkeypatch.setattr(background, "MirrorProcess", InProcess)
    return connect(resolve_uri(None))


@pytest.fixture
def run_commands(bench, sweep):
    """Run commands that must succeed, with sweeps inline. Returns what each one printed."""

    def run(commands):
        printed = []
        for command, *arguments in commands:
            done = sweep(*arguments) if command == "sweep" else bench(command, *arguments)
            assert done.code == 0, f"{command} {arguments}\n{done.out}{done.err}"
            printed.append(done.out)
        return printed

    return run


@pytest.fixture
def start_bench(tmp_path):
    """Start `bench` as a process, which is ended with the test."""
    started = []

    def start(*arguments, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        command, variables = [*BENCH, *map(str, arguments)], environment(tmp_path / "home")
        started.append(subprocess.Popen(command, env=variables, text=True, **options))
        return started[-1]

    yield start
    for process in started:
        process.terminate()
        process.communicate(timeout=60)
