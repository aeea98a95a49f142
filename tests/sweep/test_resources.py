import pytest
from hypothesis import given
from hypothesis import strategies as st

from shortcutbench import SettingError
from shortcutbench.config.resources import Resources
from shortcutbench.sweep.machine import Machine, Node, ResourceRequest

GIB = 2**30
HEAD, SMALL, LARGE = Node(2, 0, 16 * GIB), Node(8, 1, 48 * GIB), Node(64, 4, 512 * GIB)


def cluster(*nodes, free=None, may_grow=False):
    return Machine.of_cluster(nodes, nodes if free is None else free, may_grow)


@pytest.mark.parametrize(
    ("machine", "asked", "jobs", "expected"),
    [
        (Machine(8, 0, 64 * GIB), {}, 100, ResourceRequest(1, 0)),
        (Machine(8, 0, 64 * GIB), {}, 2, ResourceRequest(4, 0)),
        (Machine(8, 0, 8 * GIB), {}, 100, ResourceRequest(4, 0)),
        (Machine(16, 2, 128 * GIB), {}, 100, ResourceRequest(8, 1)),
        (Machine(16, 2, 128 * GIB), {"gpus": 0.25}, 100, ResourceRequest(2, 0.25)),
        (Machine(16, 2, 128 * GIB), {"cpus": 3, "gpus": 0}, 100, ResourceRequest(3, 0)),
    ],
)
def test_the_default_fits_the_machine(machine, asked, jobs, expected):
    assert machine.request(Resources(**asked), jobs) == expected


def test_trials_on_cached_features_share_a_gpu():
    assert Machine(16, 1, 128 * GIB).request(Resources(), 100, is_light=True) == ResourceRequest(
        2, 0.125
    )
    assert Machine(16, 0, 128 * GIB).request(Resources(), 100, is_light=True) == ResourceRequest(
        1, 0
    )


def test_a_fraction_above_one_is_refused_as_ray_would():
    with pytest.raises(SettingError, match="whole number"):
        Machine(16, 2, 128 * GIB).check(Resources(cpus=1.5))


@pytest.mark.parametrize(
    ("machine", "asked", "jobs", "expected"),
    [
        (cluster(HEAD, LARGE, SMALL, SMALL, SMALL), {}, 100, (8, 1)),
        (cluster(HEAD, LARGE), {}, 1, (16, 1)),
        # Another job holds a GPU and nearly all the CPUs, and then everything.
        (cluster(LARGE, free=[Node(6, 3, LARGE.memory)]), {}, 100, (2, 1)),
        (cluster(LARGE, free=[Node(0, 0, LARGE.memory)]), {}, 100, (16, 1)),
        (cluster(LARGE, SMALL, free=[Node(0, 0, LARGE.memory), SMALL]), {"gpus": 0}, 1, (8, 0)),
        (cluster(SMALL, SMALL), {"gpus": 0}, 4, (4, 0)),
        (cluster(HEAD, LARGE), {"gpus": 0}, 2, (32, 0)),
        # The first node has memory for four jobs.
        (cluster(Node(16, 0, 16 * GIB), Node(16, 0, 64 * GIB)), {}, 100, (4, 0)),
        (cluster(HEAD), {}, 100, (1, 0)),
        (cluster(HEAD, may_grow=True), {}, 100, (1, 1)),
        (cluster(may_grow=True), {}, 100, (1, 1)),
        (cluster(HEAD, may_grow=True), {"gpus": 0}, 1, (2, 0)),
    ],
)
def test_the_default_fits_the_cluster(machine, asked, jobs, expected):
    assert machine.request(Resources(**asked), jobs) == ResourceRequest(*expected)


@given(st.lists(st.tuples(st.integers(1, 8), st.integers(0, 96)), min_size=1), st.integers(1, 99))
def test_every_gpu_of_a_mixed_cluster_gets_a_trial(sizes, jobs):
    machine = cluster(HEAD, *(Node(gpus + spare, gpus, 64 * GIB) for gpus, spare in sizes))
    request, gpus = machine.request(Resources(), jobs), sum(gpus for gpus, _ in sizes)
    assert machine.places(request) == machine.workers(Resources()) == gpus
    assert machine.places(ResourceRequest(request.cpus + 1, 1)) < gpus


@pytest.mark.parametrize(
    ("nodes", "asked", "message"),
    [
        ([HEAD], {"gpus": 1}, "the cluster's largest node has 0 GPUs"),
        ([Node(64, 0, GIB), SMALL], {"cpus": 16}, "no node with a GPU has more than 8 CPUs"),
    ],
)
def test_what_no_node_has_is_refused_unless_one_may_be_added(nodes, asked, message):
    with pytest.raises(SettingError, match=message):
        cluster(*nodes).check(Resources(**asked))
    cluster(*nodes, may_grow=True).check(Resources(**asked))
