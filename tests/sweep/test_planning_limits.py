"""What would fail, or never end, in training is refused before it."""

import pytest

from commands import plan
from product_reviews import review_sweep, reviews


@pytest.mark.parametrize("method", ["cpt", "mgda"])
def test_a_program_over_thousands_of_groups_is_refused(bench, sweep_file, backbones, method):
    frame = reviews(10_000).assign(product=[f"shop{n // 10}" for n in range(10_000)])
    file = sweep_file(review_sweep(backbones, f"method: {method}", frame, batch_size=2000))
    refusal = bench("sweep", file, "--dry-run").refusal()
    assert f"a batch can hold 2,000 groups, and {method}'s limit is 500" in refusal
    assert plan(file, {"train.sampler": {"name": "n_groups", "n": 8}}).trials


@pytest.mark.parametrize(("size", "code"), [(8, 2), (64, 0)])
def test_batch_norm_gets_one_example_only_while_it_has_several_positions(
    sweep, sweep_file, backbones, size, code
):
    model = {"backbone": backbones / "timm_resnet", "tuning": "full", "image_size": size}
    done = sweep(sweep_file(), model=model, train={"steps": 1, "batch_size": 1})
    assert done.code == code
    assert ("batch norm cannot train on one example" in done.err) == bool(code)
