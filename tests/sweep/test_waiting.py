import pytest

from shortcutbench.sweep.backends import waiting
from shortcutbench.sweep.machine import Machine, Node, ResourceRequest

HEAD, WORKER = Node(2, 0, 2**34), Node(8, 1, 2**36)


@pytest.mark.parametrize(
    ("node", "may_grow", "cause"),
    [(WORKER, True, "other jobs hold"), (HEAD, True, "can add one"), (HEAD, False, "Start a node")],
)
def test_the_cause_is_named(node, may_grow, cause):
    line = waiting.why_waiting(Machine.of_cluster([node], [], may_grow), ResourceRequest(2, 1))
    assert line.startswith("waiting for 2 CPUs and 1 GPU: ")
    assert cause in line
    assert ("resources.gpus=0" in line) == (node is HEAD)


def test_a_wait_is_told_soon_and_then_once_a_minute(monkeypatch):
    told = []
    monkeypatch.setattr(waiting.logger, "warning", lambda *_: told.append(now))
    monkeypatch.setattr(waiting.time, "monotonic", lambda: now)
    wait = waiting.Waiting(lambda: Machine.of_cluster([HEAD], [], True))
    for now in [0, 1, *range(10, 80), *range(90, 95)]:  # noqa: B007
        wait(ResourceRequest(1, 1))
    assert told == [13, 73, 93]
