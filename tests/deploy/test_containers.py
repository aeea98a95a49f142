"""The container files agree with each other, with the lock and with the command line."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML

ROOT = Path(__file__).parents[2]
LOCK = (ROOT / "requirements.lock").read_text().splitlines()
PINS = dict(line.split("==") for line in LOCK)
DOCKERFILE = (ROOT / "Dockerfile").read_text()


def read(name):
    return YAML(typ="safe").load(ROOT / "deploy" / name)


def test_one_service_builds_the_image_and_none_pulls_it():
    ours = [s for s in read("compose.yaml")["services"].values() if s["image"] == "shortcutbench"]
    assert sorted(("build" in service, service["pull_policy"]) for service in ours) == [
        (False, "never"),
        (False, "never"),
        (True, "build"),
    ]


def test_compose_opens_ports_only_on_loopback():
    services = read("compose.yaml")["services"].values()
    assert {port.split(":")[0] for s in services for port in s.get("ports", [])} == {"127.0.0.1"}


def test_the_gpus_go_to_the_service_that_trains():
    ((name, added),) = read("compose.gpu.yaml")["services"].items()
    assert "--address=head:6379" in read("compose.yaml")["services"][name]["command"]
    (device,) = added["deploy"]["resources"]["reservations"]["devices"]
    assert device["capabilities"] == ["gpu"]


def test_all_that_the_image_copies_is_in_its_context():
    lines = re.findall(r"^COPY (.*) \S+$", DOCKERFILE, re.MULTILINE)
    copied = {name for line in lines for name in line.split()}
    assert copied == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert [name for name in copied if not (ROOT / name).exists()] == []


def test_the_image_finds_gkes_driver_and_keeps_ray_from_asking_for_metadata():
    assert re.search(r"LD_LIBRARY_PATH=\S*/usr/local/nvidia/lib64", DOCKERFILE)
    assert ">/home/bench/ray_bootstrap_config.yaml" in DOCKERFILE


def test_the_ray_job_names_the_locked_ray_and_has_a_local_cache_on_the_nodes_disk():
    cluster = read("rayjob.yaml")["spec"]["rayClusterSpec"]
    assert cluster["rayVersion"] == PINS["ray"]
    pod = cluster["workerGroupSpecs"][0]["template"]["spec"]
    (container,) = pod["containers"]
    folder = {entry["name"]: entry["value"] for entry in container["env"]}["BENCH_LOCAL_CACHE"]
    volume = {mount["mountPath"]: mount["name"] for mount in container["volumeMounts"]}[folder]
    assert {"name": volume, "emptyDir": {}} in pod["volumes"]


def test_the_ray_jobs_command_is_valid_and_allows_diverged_trials(bench, tmp_path):
    _, *words = shlex.split(read("rayjob.yaml")["spec"]["entrypoint"])
    assert "--allow-diverged" in words
    here = [w.replace("s3://my-bucket", str(tmp_path)).replace("/app/", f"{ROOT}/") for w in words]
    assert not any("://" in word for word in here)
    assert bench(*here, "--dry-run").code == 0


def test_the_ray_job_scales_from_zero_and_every_pod_has_the_stores_key():
    cluster = read("rayjob.yaml")["spec"]["rayClusterSpec"]
    (workers,) = cluster["workerGroupSpecs"]
    assert (cluster["enableInTreeAutoscaling"], workers["minReplicas"]) == (True, 0)
    for pod in (group["template"]["spec"] for group in (cluster["headGroupSpec"], workers)):
        assert pod["containers"][0]["envFrom"] == [{"secretRef": {"name": "shortcutbench-store"}}]
        assert all("emptyDir" in volume for volume in pod["volumes"])
    # The image's own cache is a folder, which these pods do not share.
    (cache,) = cluster["headGroupSpec"]["template"]["spec"]["containers"][0]["env"]
    assert (cache["name"], cache["value"][:5]) == ("BENCH_CACHE", "s3://")


@pytest.fixture
def install(stand_in):
    """Gives the calls of `python`, and the pins that the last one had."""

    def run(*arguments):
        Path("requirements.lock").write_text("\n".join(LOCK))
        folder = stand_in("python", '[ "$4" != --constraint ] || cp "$5" pins')
        variables = {"PATH": f"{folder}:{os.defpath}"}
        subprocess.run([ROOT / "deploy" / "install.sh", *arguments], env=variables, check=True)
        return Path("calls").read_text().splitlines(), Path("pins").read_text().splitlines()

    return run


@pytest.mark.parametrize("arguments", [(), ("",)])
def test_by_default_the_whole_lock_is_installed(install, arguments):
    command = "python -m pip install --constraint requirements.lock .[cluster]"
    assert install(*arguments) == ([command], LOCK)


@pytest.mark.parametrize("index", ["", "INDEX"])
def test_further_arguments_say_what_is_installed(install, index):
    calls, _ = install(index, "--editable", ".[dev]")
    assert calls[-1].split()[6:] == ["--editable", ".[dev]"]
    assert len(calls) == 1 + bool(index)


def test_another_build_keeps_torchs_version_and_brings_its_own_cuda(install):
    (first, second), pins = install("INDEX")
    assert first.endswith(f"INDEX torch=={PINS['torch']} torchvision=={PINS['torchvision']}")
    assert "INDEX" not in second
    assert [pin for pin in pins if re.search("cuda|cu13|nvidia", pin)] == []
    assert {f"{name}=={PINS[name]}" for name in ("torch", "ray", "transformers")} <= {*pins}
