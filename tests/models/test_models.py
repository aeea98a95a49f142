import shutil

import pytest
import timm
import torch
import transformers
from safetensors.torch import load_file, save_file

from shortcutbench import InputError
from shortcutbench.models.backbones.from_timm import TimmVisionTransformer
from shortcutbench.models.backbones.from_transformers.images import TransformersVisionTransformer
from shortcutbench.models.backbones.from_transformers.normalization import Normalization
from shortcutbench.models.backbones.pretrained import find_backbone
from shortcutbench.models.classifier import Classifier, count_parameters
from shortcutbench.models.tunings.visual_prompt import PromptedTransformer, VisualPrompt
from shortcutbench.testing.harness import last_weights, train

VITS = ["hf_vit", "hf_deit", "hf_dinov2", "hf_dinov2_registers", "timm_vit", "timm_vit_pooled"]
VITS += ["clip_vit"]
UNIT = ([0.0] * 3, [1.0] * 3)


def load(folder, size=8):
    return find_backbone(str(folder), folder).load((3, size, size), seed=0)


@pytest.mark.parametrize("library", ["timm", "transformers"])
@pytest.mark.parametrize(("length", "expected"), [(10, 93_698), (5, 47_618)])
def test_prompts_on_vit_base_have_the_papers_parameter_count(library, length, expected):
    with torch.device("meta"):
        if library == "timm":
            backbone = TimmVisionTransformer(timm.create_model("vit_base_patch16_224"), *UNIT)
        else:
            network = transformers.ViTModel(transformers.ViTConfig())
            backbone = TransformersVisionTransformer(network, Normalization(*UNIT))
    encoder = VisualPrompt(length=length).build(backbone, checkpoint_activations=False)
    model = Classifier(encoder, 768, 2, count_parameters(backbone), "fp32")
    assert model.trainable_parameters == expected
    assert model.trainable_share == 12 * length * 768 / count_parameters(backbone)
    assert encoder.prompts.abs().max().item() == pytest.approx(0.0625, abs=1e-4)


@pytest.mark.parametrize("name", VITS)
@pytest.mark.parametrize("size", [8, 12])
def test_without_prompts_the_pieces_add_up_to_the_librarys_forward(backbones, name, size):
    backbone, images = load(backbones / name, size), torch.rand(3, 3, size, size)
    prompted = PromptedTransformer(backbone, length=0, dropout=0, checkpoint_blocks=False)
    torch.testing.assert_close(prompted(images), backbone(images))


@pytest.mark.parametrize("name", ["hf_vit", "timm_vit"])
def test_each_block_reads_its_own_prompts_after_the_class_token(backbones, name, monkeypatch):
    monkeypatch.setenv("BENCH_PLAIN", "1")
    prompted = PromptedTransformer(load(backbones / name), 3, dropout=0, checkpoint_blocks=False)
    seen = []
    for block in prompted.backbone.blocks:
        block.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0]))
    prompted(torch.rand(1, 3, 8, 8))
    assert [len(tokens) for tokens in seen] == [1 + 3 + 4] * 2
    assert torch.stack([tokens[1:4] for tokens in seen]).equal(prompted.prompts)


@pytest.mark.parametrize("name", ["hf_vit", "timm_vit"])
def test_prompts_that_a_batch_shares_give_what_whole_blocks_do(backbones, name, monkeypatch):
    backbone, images = load(backbones / name), torch.rand(3, 3, 8, 8)
    prompted = PromptedTransformer(backbone, 3, dropout=0.5, checkpoint_blocks=False).eval()
    assert backbone.frozen
    shared = prompted(images)
    monkeypatch.setenv("BENCH_PLAIN", "1")
    torch.testing.assert_close(shared, prompted(images))


def test_images_are_normalised_as_the_backbone_expects(backbones, tmp_path):
    folder = shutil.copytree(backbones / "hf_vit", tmp_path / "vit")
    transformers.ViTImageProcessor(image_mean=[0.5] * 3, image_std=[0.25] * 3).save_pretrained(
        folder
    )
    images = torch.rand(2, 3, 8, 8)
    expected = transformers.ViTModel.from_pretrained(folder)((images - 0.5) / 0.25)
    torch.testing.assert_close(load(folder)(images), expected.last_hidden_state[:, 0])


def test_a_model_that_lacks_weights_is_refused(backbones, tmp_path):
    folder = shutil.copytree(backbones / "hf_vit", tmp_path / "vit")
    weights = load_file(folder / "model.safetensors")
    del weights["layernorm.bias"]
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
    with pytest.raises(InputError, match=r"lacks 1 of its weights, such as layernorm\.bias"):
        load(folder)


def test_features_are_cached_only_when_nothing_can_change_them(trial):
    assert trial().inputs.kind == "features"
    assert trial(train__augment=True).inputs.kind == "pixels"
    assert trial(tuning="visual_prompt").inputs.kind == "pixels"
    assert trial("cpt", seeds=[5]).inputs.key == trial().inputs.key


@pytest.mark.parametrize(
    ("backbone", "tuning", "augment"),
    [
        ("hf_resnet", "head", False),
        ("timm_resnet", "head", True),
        ("timm_resnet", "full", False),
        ("hf_resnet", {"name": "full", "freeze_batch_norm": True}, False),
        ("timm_vit", "visual_prompt", False),
    ],
)
def test_the_kept_weights_and_a_fresh_backbone_give_the_recorded_logits(
    trial, backbone, tuning, augment
):
    planned = trial(tuning=tuning, backbone=backbone, train__augment=augment)
    outcome, _ = train(planned)
    snapshot = outcome.choices["last"].snapshot
    fresh = trial(tuning=tuning, backbone=backbone, seeds=[7]).build_model()
    fresh.load_trained_state(snapshot.weights)
    images = torch.tensor(outcome.data.splits["test"].inputs.pixels).permute(0, 3, 1, 2) / 255
    torch.testing.assert_close(fresh.eval()(images).logits, torch.tensor(snapshot.logits["test"]))
    has_statistics = any("running_mean" in name for name in snapshot.weights)
    assert has_statistics == (tuning == "full")


def test_weights_without_the_head_are_refused(trial):
    planned = trial(tuning="visual_prompt")
    weights = last_weights(planned)
    assert weights.keys() == {"encoder.prompts", "head.weight", "head.bias"}
    del weights["head.bias"]
    with pytest.raises(ValueError, match=r"head\.bias"):
        planned.build_model().load_trained_state(weights)
