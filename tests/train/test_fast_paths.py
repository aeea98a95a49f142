"""Each fast path gives what the plain one does, and a step never waits for the device."""

from contextlib import contextmanager, nullcontext
from copy import deepcopy
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
import timm
import torch
from open_clip.modified_resnet import AttentionPool2d
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.compilers import nop
from torch.overrides import TorchFunctionMode
from torch.utils.flop_counter import FlopCounterMode

from commands import write_waterbirds
from shortcutbench import ImageTransform, InputError, fast_paths_on
from shortcutbench.inputs.augment import augmented
from shortcutbench.models.backbones.from_timm import TimmVisionTransformer
from shortcutbench.models.backbones.pretrained import find_backbone
from shortcutbench.models.by_group.one_pass import OnePass
from shortcutbench.models.fast import blocks
from shortcutbench.models.fast.attention_pool import quickened_pool
from shortcutbench.models.tunings import visual_prompt
from shortcutbench.models.tunings.visual_prompt import PromptedTransformer
from shortcutbench.testing.harness import DEVICES, build_stages, train
from shortcutbench.train.stages import stages_of, start_loop

VITS = ["hf_vit", "hf_deit", "hf_dinov2", "hf_dinov2_registers", "timm_vit", "timm_vit_pooled"]
EPO = {"name": "cpt", "form": "epo"}


@pytest.fixture
def both_ways(monkeypatch):
    def run(compute):
        results = []
        for plain in ("0", "1"):
            monkeypatch.setenv("BENCH_PLAIN", plain)
            results.append(compute())
        return results

    return run


@pytest.mark.parametrize(("value", "on"), [("", True), ("0", True), ("1", False), ("yes", False)])
def test_the_switch(monkeypatch, value, on):
    monkeypatch.setenv("BENCH_PLAIN", value)
    assert fast_paths_on() == on


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("method", "tuning", "backbone"),
    [
        ("cpt", "head", "hf_vit"),
        (EPO, "visual_prompt", "timm_vit"),
        ("cpt", "visual_prompt", "hf_dinov2"),
        ("cpt", {"name": "lora", "dropout": 0}, "hf_vit"),
        ("cpt", "text_prompt", "clip_vit"),
        ("erm", "text_prompt", "clip_vit"),
    ],
)
def test_a_trial_ends_alike_both_ways(trial, both_ways, device, method, tuning, backbone):
    def run():
        planned = trial(method, tuning, backbone, train__lr=1e-3)
        outcome, _ = train(planned, device)
        start, end = planned.build_model().trained_state(), outcome.choices["last"].snapshot.weights
        return outcome.events, torch.cat([(end[k] - start[k]).flatten() for k in end])

    (fast, fast_change), (plain, plain_change) = both_ways(run)
    assert fast == plain
    assert (fast_change - plain_change).norm() < 2e-3 * plain_change.norm()


@pytest.mark.parametrize("device", DEVICES)
def test_the_pool_with_one_query_gives_open_clips_result_for_less_work(both_ways, device):
    torch.manual_seed(0)
    pool, maps = AttentionPool2d((3, 5), 64, 4, 6).to(device), torch.randn(3, 64, 3, 5).to(device)
    for parameter in pool.parameters():
        parameter.data.normal_(std=0.2)

    def run():
        layer = quickened_pool(pool)
        with FlopCounterMode(display=False) as counter:
            pooled = layer(maps)
        names, parameters = zip(*layer.named_parameters(), strict=True)
        gradients = torch.autograd.grad(pooled.sin().sum(), parameters)
        return names, (pooled, *gradients), counter.get_total_flops()

    (fast_names, fast, fast_work), (plain_names, plain, plain_work) = both_ways(run)
    assert fast_names == plain_names  # Stored weights and optimiser states fit both.
    torch.testing.assert_close(fast, plain, atol=1e-4, rtol=1e-4)
    assert fast_work < plain_work / 5


def prompted(backbone):
    """With every weight drawn afresh, since norms, scales and biases start as no-ops."""
    torch.manual_seed(0)
    model = PromptedTransformer(backbone, length=3, dropout=0.2, checkpoint_blocks=False)
    for parameter in model.parameters():
        parameter.data.normal_(std=0.4)
    return model


def features_and_gradient(model, device="cpu"):
    torch.manual_seed(0)
    features = model(torch.rand(3, 3, 8, 8, device=device))
    return features, torch.autograd.grad(features.sin().sum(), model.prompts)[0]


@pytest.mark.parametrize("name", [*VITS, "clip_vit"])
def test_blocks_in_parts_give_the_librarys_result_for_less_work(backbones, both_ways, name):
    model = prompted(find_backbone(name, backbones).load((3, 8, 8), seed=0))

    def run():
        with FlopCounterMode(display=False) as counter:
            return features_and_gradient(model), counter.get_total_flops()

    (fast, fast_work), (plain, plain_work) = both_ways(run)
    torch.testing.assert_close(fast, plain)
    assert fast_work < 0.85 * plain_work


@pytest.mark.parametrize(
    "options",
    [
        {"qk_norm": True},
        {"qkv_bias": False, "init_values": 0.1, "scale_attn_norm": True, "reg_tokens": 2},
        {"block_fn": timm.models.vision_transformer.ResPostBlock},
        {"global_pool": "map"},
    ],
)
def test_timms_other_blocks_and_poolings_give_the_same(both_ways, options):
    sizes = {"img_size": 8, "patch_size": 4, "embed_dim": 16, "depth": 2, "num_heads": 2}
    network = timm.models.VisionTransformer(num_classes=0, **sizes, **options)
    model = prompted(TimmVisionTransformer(network, [0.0], [1.0]))
    torch.testing.assert_close(*both_ways(lambda: features_and_gradient(model)))


@pytest.mark.parametrize("name", ["timm_vit", "hf_dinov2", "clip_vit"])
def test_the_inner_blocks_compile_to_one_graph(monkeypatch, backbones, name):
    backbone = find_backbone(name, backbones).load((3, 8, 8), seed=0)
    backbone.blocks.extend(deepcopy(backbone.blocks))
    model, graphs = prompted(backbone), []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    expected = features_and_gradient(model)
    torch.compiler.reset()
    compiled = torch.compile(blocks.prompted_block, backend=backend, fullgraph=True)
    monkeypatch.setattr(visual_prompt, "block_runner", lambda tokens: compiled)
    torch.testing.assert_close(features_and_gradient(model), expected)
    assert len(graphs) == 2, "and one for the first block, whose tokens need no gradient"


@pytest.mark.parametrize("broken", ["fw_compiler", "bw_compiler"])
def test_blocks_that_fail_to_compile_run_uncompiled(monkeypatch, backbones, caplog, broken):
    model = prompted(find_backbone("timm_vit", backbones).load((3, 8, 8), seed=0))
    expected = features_and_gradient(model)

    def fail(graph, inputs):
        raise AssertionError("in the compiler")

    backend = aot_autograd(**{"fw_compiler": nop, "bw_compiler": nop, broken: fail})
    torch.compiler.reset()
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    monkeypatch.setattr(blocks, "compiler_problem", str)
    block = blocks.compiled_block.__wrapped__()
    monkeypatch.setattr(visual_prompt, "block_runner", lambda tokens: block)
    for _ in range(2):
        torch.testing.assert_close(features_and_gradient(model), expected)
    assert caplog.text.count("so blocks run uncompiled") == 1


@pytest.mark.skipif("cuda" not in DEVICES, reason="needs a GPU")
def test_compiled_blocks_agree_with_the_librarys_in_bf16(backbones, both_ways):
    model = prompted(find_backbone("timm_vit", backbones).load((3, 8, 8), seed=0)).cuda()
    with torch.autocast("cuda", torch.bfloat16):
        for fast, plain in zip(
            *both_ways(lambda: features_and_gradient(model, "cuda")), strict=True
        ):
            assert (fast - plain).norm() < 0.05 * plain.norm()


def test_threads_decode_the_same_pixels_and_name_a_bad_file(trial, both_ways, tmp_path):
    dataset = {"name": "waterbirds", "root": write_waterbirds(tmp_path / "birds")}
    stage = trial(tuning="full", dataset=dataset).inputs
    images = stage.dataset.load().splits["val"].inputs
    torch.set_num_threads(3)
    np.testing.assert_array_equal(*both_ways(lambda: stage.convert(images, range(1, 8))))
    images.paths[5].write_text("no image")

    def refuse():
        with pytest.raises(InputError, match=images.paths[5].name):
            stage.convert(images, range(8))

    both_ways(refuse)


class NoBlockingCopies(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        result = function(*args, **kwargs)
        if getattr(result, "is_meta", False):
            assert function.__name__ not in ("tensor", "new_tensor", "as_tensor")
            assert function.__name__ != "to" or args[0].is_meta or kwargs.get("non_blocking")
        return result


@contextmanager
def no_waiting(device):
    """The meta device holds no values, so reading one fails there, as does a shape made of one."""
    if device == "meta":
        with NoBlockingCopies():
            yield
        return
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def take_a_step_without_waiting(planned, device):
    build_stages(stages_of(planned))
    # Parameters keep their identity on the way to a GPU, but by default not to the meta device.
    with patch("torch.__future__._swap_module_params_on_conversion", device == "meta"):
        steps = start_loop(planned, device).run()
    # The first puts constants on the device, and reads whether one pass gives the group gradients.
    with patch.object(OnePass, "is_exact") if device == "meta" else nullcontext():
        next(steps)
    with no_waiting(device):
        assert next(steps) is None


@pytest.mark.parametrize("device", ["meta", *DEVICES[1:]])
@pytest.mark.parametrize(
    ("method", "tuning", "backbone"),
    [
        ("erm", "visual_prompt", "timm_vit"),
        ("cpt", "visual_prompt", "timm_vit"),
        (EPO, "head", "timm_vit"),
        ("cpt", "lora", "timm_vit"),
        ("cpt", "text_prompt", "clip_vit"),
        ("cpt", "full", "timm_resnet"),
    ],
)
def test_a_step_never_waits_for_the_device(trial, device, method, tuning, backbone):
    planned = trial(method, tuning, backbone, train__augment=True, train__clip_norm=1)
    take_a_step_without_waiting(planned, device)


@pytest.mark.parametrize("device", ["meta", *DEVICES[1:]])
def test_no_augmentation_waits_for_the_device(device):
    images, transform = torch.rand(2, 3, 8, 8, device=device), ImageTransform(rotation=9, hue=0.1)
    with no_waiting(device):
        assert augmented(images, 4, transform, np.random.default_rng(0)).shape == (2, 3, 4, 4)


def test_the_plain_step_is_caught_waiting(trial, monkeypatch):
    monkeypatch.setenv("BENCH_PLAIN", "1")
    with pytest.raises(AssertionError):
        take_a_step_without_waiting(trial(), "meta")
    with pytest.raises(RuntimeError, match="meta tensor"):
        take_a_step_without_waiting(trial("cpt"), "meta")
