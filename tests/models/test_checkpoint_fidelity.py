"""A backbone runs as its own library would run it, or is refused with the true cause."""

import csv
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file

import shortcutbench
from families import FAMILIES, SIDE, TEXT, TOWERS, VIT
from tiny_text import VOCABULARY

TEXTS = ["the cat is in", "the cat is not in the way"]


@pytest.fixture
def run(sweep, tmp_path):
    """Sweep two classes, which differ late in the text or in their images' colour."""
    with Path("data.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["text", "image", "label", "place", "split"])
        for n in range(24):
            pixels = np.random.default_rng(n).integers(128, size=(SIDE, SIDE, 3), dtype=np.uint8)
            pixels[..., 2 * (n % 2)] += 127
            Image.fromarray(pixels).save(f"{n}.png")
            text = f"{TEXTS[n % 2]} {'and ' * (n // 2)}of"
            rows.writerow([text, f"{n}.png", n % 2, n // 2 % 2, ["train", "val", "test"][n // 8]])

    def run(backbone="model", reads="text", tuning="head", **more):
        dataset = {"name": "table", "path": "data.csv", "attribute": "place", "split": "split"}
        size = {"image_size": SIDE} if reads == "image" else {"max_length": 32}
        settings = {
            "dataset": dataset | {reads: reads},
            "model": {"backbone": str(backbone), "tuning": tuning, **size},
            "method": "erm",
            "train": {"steps": 2, "batch_size": 8, "optimizer": "adam", "lr": 0.05},
            "resources": {"cpus": 1, "gpus": 0},
        }
        Path("s.yaml").write_text(json.dumps(settings | more))
        return sweep("s.yaml")

    return run


@pytest.fixture
def exported(run, bench):
    """The exported model, and its head as a function."""

    def export(**settings):
        plugins = [f"--plugin={file}" for file in settings.get("plugins", ())]
        for done in (run(**settings), bench("export", "runs/s", "--out", "bundle", *plugins)):
            assert done.code == 0, done.err
        weights = load_file("bundle/weights-0.safetensors")
        head = weights["head.weight"], weights["head.bias"]
        return shortcutbench.load("bundle"), lambda features: features @ head[0].T + head[1]

    return export


def write(title):
    return FAMILIES[title].write(Path("model"))


def library_model(**settings):
    model = transformers.AutoModel.from_pretrained("model", use_kernels=False, **settings)
    return model.requires_grad_(False)


def edit(path, **settings):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_bytes()) | settings))


@pytest.mark.parametrize("title", ["BLOOM", "Mamba", "XLNet"])
def test_a_model_that_ends_on_its_summary_is_read_at_its_last_token(exported, title):
    tokenizer = transformers.AutoTokenizer.from_pretrained(write(title))
    model, head = exported()
    end, library = "" if tokenizer.sep_token else "\n", library_model()
    for text, logits in zip(TEXTS, model.logits(TEXTS), strict=True):
        inputs = tokenizer(text + end, return_tensors="pt", return_token_type_ids=title == "XLNet")
        np.testing.assert_allclose(logits, head(library(**inputs)[0][0, -1]), atol=1e-4)


@pytest.mark.parametrize(
    ("title", "tuning", "parameters"),
    [
        # Two layers of width 16, at rank 16 or with bottlenecks of 48.
        ("GPT-2", "lora", 2 * 16 * (16 + 48)),
        ("DeBERTa-v2 and v3", "lora", 2 * 2 * 16 * (16 + 16)),
        ("ModernBERT", "lora", 2 * 16 * (16 + 48)),
        ("Phi-3", "lora", 2 * 16 * (16 + 32)),
        ("GPT-2", "adapter", 2 * 2 * (2 * 16 * 48 + 48 + 16)),
        ("ModernBERT", "adapter", 2 * (2 * 16 * 48 + 48 + 16)),
        ("ALBERT", "adapter", 2 * 16 * 48 + 48 + 16),
        ("DistilBERT", "prompt", 64 * 16),
        ("OPT", "lora", 2 * 2 * 16 * (16 + 16)),
        ("GPT-2", {"name": "lora", "targets": ["mlp.c_proj"], "rank": 1}, 2 * (64 + 16)),
        ("BERT", {"name": "adapter", "targets": ["key"], "bottleneck": 1}, 2 * (2 * 16 + 1 + 16)),
    ],
    ids=str,
)
def test_a_tuning_trains_in_the_familys_own_layers(run, title, tuning, parameters):
    done = run(write(title), tuning=tuning)
    assert done.code == 0, done.err
    weights = load_file(next(Path("runs/s").rglob("step-2.safetensors")))
    assert weights.pop("head.weight").shape == (2, 8 if title == "OPT" else 16)
    assert sum(map(torch.numel, weights.values())) == parameters + 2


@pytest.mark.parametrize(
    ("title", "targets", "cause"),
    [
        ("BERT", ["qery"], "BertModel has no linear layer 'qery'. Did you mean 'query'?"),
        ("Mamba", ["dt_proj"], "MambaModel never calls its layers such as layers.0.mixer.dt_proj"),
        ("Mamba", ["out_proj"], "'out_proj' is incompatible with Mamba"),
    ],
)
def test_targets_that_cannot_train_are_refused(run, title, targets, cause):
    assert cause in run(write(title), tuning={"name": "lora", "targets": targets}).refusal()


def test_lora_is_refused_where_the_network_would_ignore_it(run):
    options = {"img_size": SIDE, "patch_size": 8, "embed_dim": 16, "depth": 1, "num_heads": 2}
    network = timm.create_model("beit_base_patch16_224", **options)
    timm.models.save_for_hf(network, "model", model_args=options, safe_serialization=True)
    refusal = run(reads="image", tuning="lora").refusal()
    assert "Beit never calls its layers such as blocks.0.attn.qkv" in refusal


@pytest.mark.parametrize(
    "title",
    [
        "MobileViT",
        "EfficientNet",
        "ViT with `do_normalize: false`",
        "CLIP's image tower",
        "SigLIP's image tower",
        "ViT-MAE, with no patch masked",
        "SegFormer",
    ],
)
def test_an_image_model_gets_its_processors_pixels_and_its_own_pooling(exported, title):
    processor = transformers.AutoImageProcessor.from_pretrained(write(title))
    model, head = exported(reads="image")
    image, kind = Image.open("9.png"), FAMILIES[title].kind
    inputs = processor(image, do_resize=False, do_center_crop=False, return_tensors="pt")
    library = library_model(**({"mask_ratio": 0.0} if kind == "vit_mae" else {}))
    outputs = getattr(library, "vision_model", library)(inputs.pixel_values)
    if kind == "segformer":
        features = outputs.last_hidden_state.mean((2, 3))
    else:
        features = outputs[0][:, 0] if kind.startswith("vit") else outputs.pooler_output
    np.testing.assert_allclose(model.logits([image]), head(features), atol=1e-3)


T5 = {"vocab_size": TEXT["vocab_size"], "d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1}
POOLFORMER = {"hidden_sizes": [4] * 4, "depths": [1] * 4}


@pytest.mark.parametrize(
    ("kind", "config", "reads", "cause"),
    [
        ("T5Model", T5, "text", "belongs to an encoder-decoder family"),
        ("T5EncoderModel", T5, "text", "belongs to an encoder-decoder family"),
        ("CLIPModel", TOWERS, "text", "has an image tower and a text tower"),
        ("DPRQuestionEncoder", TEXT, "text", "loads, but DPRQuestionEncoder does not map"),
        ("PoolFormerModel", POOLFORMER, "image", "has no pooled output"),
    ],
)
def test_a_refusal_names_the_true_cause(run, kind, config, reads, cause):
    kind = getattr(transformers, kind)
    kind(kind.config_class(**config)).save_pretrained("model")
    if reads == "text":
        transformers.BertTokenizer(vocab=VOCABULARY).save_pretrained("model")
    assert cause in run(reads=reads).refusal()


@pytest.mark.parametrize("has_head", [True, False])
def test_a_line_says_that_a_checkpoints_head_is_replaced(run, has_head):
    kind = transformers.ViTForImageClassification if has_head else transformers.ViTModel
    kind(transformers.ViTConfig(**VIT)).save_pretrained("model")
    done = run(reads="image", seeds=[0, 1])
    assert done.code == 0
    assert done.err.count("model has a classification head") == has_head
    assert ("To keep it" in done.err) == has_head


def test_weights_that_are_replaced_between_two_seeds_fail_the_second(run):
    weights = write("BERT") / "model.safetensors"

    def replace_after_the_first_seed(module, inputs):
        if any(Path("runs").rglob("history.jsonl")) and not Path("replaced").exists():
            Path("replaced").touch()
            save_file({k: v + 1 for k, v in load_file(weights).items()}, "new", {"format": "pt"})
            shutil.move("new", weights)

    with torch.nn.modules.module.register_module_forward_pre_hook(replace_after_the_first_seed):
        done = run(tuning="bitfit", seeds=[0, 1])
    assert done.code == 1
    assert "model.safetensors was changed" in done.err
    trials = shortcutbench.read_trials("runs/s").sort_values("seed")
    assert trials["status"].tolist() == ["finished", "failed"]


def test_added_tokens_change_the_key_and_the_tokens_but_other_files_do_not(run):
    folder = write("BERT")
    (folder / "tokenizer.json").unlink()
    (folder / "vocab.txt").write_text("\n".join(list(VOCABULARY)[:-1]))
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "BertTokenizer"}')

    def train():
        assert run().code == 0
        (trial,) = shortcutbench.read_trials("runs/s").to_dict("records")
        return trial["key"], trial["val.loss"]

    first = train()
    for name in ("README.md", "training_args.bin", "chat_template.jinja"):
        (folder / name).write_text("It decides no number.")
    assert train() == first
    (folder / "added_tokens.json").write_text(json.dumps({"cat": len(VOCABULARY) - 1}))
    assert all(new != old for new, old in zip(train(), first, strict=True))


@pytest.fixture
def kernel_requests(monkeypatch):
    """What transformers would ask the hub for, on a machine with a GPU and a compiler."""
    from transformers.integrations import hub_kernels
    from transformers.models.rwkv import modeling_rwkv

    requests = []

    def request(name, **_):
        requests.append(name)
        raise OSError("there is no network")

    monkeypatch.setattr(hub_kernels, "get_kernel_hub", request)
    monkeypatch.setattr("kernels.get_kernel", request)
    monkeypatch.setattr(transformers.modeling_utils, "kernelize", request)
    monkeypatch.setattr(modeling_rwkv, "is_ninja_available", lambda: True)
    monkeypatch.setattr(modeling_rwkv, "is_torch_cuda_available", lambda: True)
    return requests


@pytest.mark.parametrize(
    ("title", "settings"),
    [("RWKV", {}), ("Llama", {"attn_implementation": "kernels-community/flash-attn2"})],
)
def test_no_kernel_is_downloaded(run, kernel_requests, title, settings):
    edit(write(title) / "config.json", **settings)
    kernel_requests.clear()
    assert (run().code, kernel_requests) == (0, [])


def test_importing_a_family_downloads_no_kernel(run, kernel_requests):
    module = "transformers.models.gpt_neo.modeling_gpt_neo"
    assert module not in sys.modules
    shape = {"vocab_size": 8, "hidden_size": 4, "num_heads": 1, "num_layers": 1}
    config = transformers.GPTNeoConfig(**shape, attention_types=[[["global"], 1]])
    config.save_pretrained(write("GPT-2"))
    assert run().code == 2, "the weights are another model's"
    assert (module in sys.modules, kernel_requests) == (True, [])


def test_a_quantised_model_that_needs_kernels_is_refused(run, kernel_requests):
    edit(write("Llama") / "config.json", quantization_config={"quant_method": "fp8"})
    assert "model is quantised with fp8" in run().refusal()
    assert kernel_requests == []
