import pytest

from shortcutbench.sweep.placement import RAY_JOB_VARIABLE, cluster_address


@pytest.mark.parametrize(
    ("inline", "address", "in_a_job"),
    [(False, None, "auto"), (True, None, None), (False, "head:6379", "head:6379")],
)
def test_a_ray_job_uses_its_cluster_unless_told_otherwise(monkeypatch, inline, address, in_a_job):
    assert cluster_address(inline, address) == address
    monkeypatch.setenv(RAY_JOB_VARIABLE, "{}")
    assert cluster_address(inline, address) == in_a_job
