"""Tiny random models of many families, and what each does under each tuning.

tests/models/test_families.py holds the engine to every statement here. `make families` runs this
file, which writes them as the table in docs/models.md.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import timm
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from shortcutbench.models.backbones.from_transformers.kernels import no_kernel_downloads
from tiny_text import TOKENS, VOCABULARY

PAGE = Path(__file__).parents[2] / "docs" / "models.md"
SHARED = ("head", "full", "lora", "adalora", "adapter", "bitfit")
TUNINGS = {"texts": (*SHARED, "prompt", "prefix"), "images": (*SHARED, "visual_prompt")}
REFUSALS = {
    "lora": "found no query and value layers|never calls its layers",
    "adalora": "found no query and value layers|never calls its layers",
    "adapter": "found no place for|never calls its layers",
    "bitfit": "has none",
    "prompt": "needs its tokens' ids",
    "prefix": "takes no earlier keys and values",
    "visual_prompt": "needs a plain vision transformer",
}
SIDE = 32
"""Of the images, in pixels."""

BLOCKS = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
BLOCKS |= {"intermediate_size": 32, "initializer_range": 0.2}
TEXT = BLOCKS | {"vocab_size": len(TOKENS), "pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
VIT = BLOCKS | {"image_size": SIDE, "patch_size": 8}


@dataclass(frozen=True)
class Family:
    title: str
    kind: str
    """transformers' model type, or timm's architecture."""
    reads: str
    """What the head reads."""
    config: dict = field(default_factory=dict)
    refuses: str = ""
    """The names of the tunings that are refused."""
    correction: str = ""
    """What its trial keys have in addition to the hash of its files."""

    def suits(self, tuning):
        return tuning not in self.refuses.split()


class TextFamily(Family):
    modality = "texts"

    def write(self, folder):
        config = transformers.AutoConfig.for_model(self.kind)
        shape = {key: value for key, value in TEXT.items() if hasattr(config, key)}
        settings = {k: v for k, v in (shape | self.config).items() if v is not None}
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(self.kind, **settings)
        with no_kernel_downloads():
            transformers.AutoModel.from_config(config).save_pretrained(folder)
        self._tokenizer().save_pretrained(folder)
        return folder

    def _tokenizer(self):
        if self.reads != LAST:
            return transformers.BertTokenizer(vocab=VOCABULARY)
        pieces = Tokenizer(models.WordPiece(VOCABULARY, unk_token="[UNK]"))
        pieces.pre_tokenizer = pre_tokenizers.Split(" ", "removed")
        special = {}
        if self.kind == "xlnet":
            special = {"sep_token": "[SEP]", "cls_token": "[CLS]"}
            pieces.post_processor = processors.TemplateProcessing(
                single="$A [SEP] [CLS]:2",
                pair="$A [SEP] $B:1 [SEP]:1 [CLS]:2",
                special_tokens=[(token, VOCABULARY[token]) for token in special.values()],
            )
        return transformers.PreTrainedTokenizerFast(
            tokenizer_object=pieces, padding_side="left", **special
        )


@dataclass(frozen=True)
class ImageFamily(Family):
    processor: str = "ViT"
    processing: dict = field(default_factory=dict)
    modality = "images"

    def write(self, folder):
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(self.kind, **self.config)
        _settled(transformers.AutoModel.from_config(config)).save_pretrained(folder)
        processor = getattr(transformers, f"{self.processor}ImageProcessor")
        processor(**self.processing).save_pretrained(folder)
        return folder


class TimmFamily(Family):
    modality = "images"

    def write(self, folder):
        torch.manual_seed(0)
        network = _settled(timm.create_model(self.kind, **self.config))
        timm.models.save_for_hf(network, folder, model_args=self.config, safe_serialization=True)
        return folder


@torch.no_grad()
def _settled(network):
    """Random weights shrink the signal to nothing, unless batch norm knows their statistics."""
    layers = [layer for layer in network.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    for layer in layers:
        layer.momentum = 1.0
        layer.weight.fill_(1)
    if layers:
        network.train()(torch.randn(8, 3, SIDE, SIDE))
    return network


FIRST, LAST, POOLER, MEAN = "first token", "last token", "pooler", "mean of the tokens"
GROUPED = {"num_key_value_heads": 1, "head_dim": 8}
EXPERTS = GROUPED | {"num_local_experts": 4, "num_experts_per_tok": 2}
MODERN = {"cls_token_id": 2, "sep_token_id": 3, "local_attention": 8}
RELATIVE = {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "pooler_hidden_size": 16}
ESM = {"token_dropout": True, "mask_token_id": 4, "position_embedding_type": "rotary"}
WINDOWED = {"attention_window": 4}
XLNET = {"d_model": 16, "n_head": 2, "d_inner": 32, "hidden_size": None}
XLNET |= {"num_attention_heads": None}

TEXT_FAMILIES = [
    TextFamily("ALBERT", "albert", FIRST, {"embedding_size": 8}, "prefix"),
    TextFamily("BERT", "bert", POOLER),
    TextFamily("BLOOM", "bloom", LAST, correction="causal"),
    TextFamily("ConvBERT", "convbert", FIRST, {"embedding_size": 16}, "prefix", "unpadded"),
    TextFamily("DeBERTa", "deberta", FIRST, RELATIVE, "prefix"),
    TextFamily("DeBERTa-v2 and v3", "deberta-v2", FIRST, RELATIVE, "prefix"),
    TextFamily("DistilBERT", "distilbert", FIRST, {"hidden_dim": 32}, "prefix"),
    TextFamily("ELECTRA", "electra", FIRST, {"embedding_size": 8}),
    TextFamily("ESM-2", "esm", FIRST, ESM, "prompt prefix", "input_ids"),
    TextFamily("Falcon", "falcon", LAST),
    TextFamily("Gemma 2", "gemma2", LAST, GROUPED, "bitfit"),
    TextFamily("GPT-2", "gpt2", LAST),
    TextFamily("GPT-NeoX and Pythia", "gpt_neox", LAST),
    TextFamily("Llama", "llama", LAST, GROUPED, "bitfit"),
    TextFamily("Longformer", "longformer", FIRST, WINDOWED, "prefix", "global_attention"),
    TextFamily("Mamba", "mamba", LAST, {"state_size": 4}, "adapter prefix", "causal"),
    TextFamily("Mistral", "mistral", LAST, GROUPED, "bitfit"),
    TextFamily("Mixtral", "mixtral", LAST, EXPERTS, "adapter bitfit"),
    TextFamily("ModernBERT", "modernbert", FIRST, MODERN, "bitfit prefix"),
    TextFamily(
        "ModernBERT with `classifier_pooling: mean`",
        "modernbert",
        MEAN,
        MODERN | {"classifier_pooling": "mean"},
        "bitfit prefix",
        "mean_pooling",
    ),
    TextFamily("MPNet", "mpnet", FIRST, {"pad_token_id": 1}, "prefix"),
    TextFamily("OPT", "opt", LAST, {"ffn_dim": 32, "word_embed_proj_dim": 8}),
    TextFamily("Phi-3", "phi3", LAST, {"num_key_value_heads": 1}, "bitfit"),
    TextFamily("Qwen3", "qwen3", LAST, GROUPED, "bitfit"),
    TextFamily("RoBERTa", "roberta", FIRST, {"type_vocab_size": 1}),
    TextFamily("RWKV", "rwkv", LAST, {"attention_hidden_size": 16}, "adapter prefix", "causal"),
    TextFamily("XLM-RoBERTa", "xlm-roberta", FIRST, {"type_vocab_size": 1}),
    TextFamily("XLNet", "xlnet", LAST, XLNET, "lora adalora prefix"),
]

CLASS, POOLED, PATCHES = "class token", "pooled output", "mean of the patches"
CONVOLUTIONAL = "lora adalora adapter visual_prompt"
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
TOWERS = {"vision_config": VIT, "text_config": TEXT}
SWIN = {"embed_dim": 8, "depths": [2, 1], "num_heads": [1, 2], "window_size": 4}
MOBILE = {"hidden_sizes": [8, 8, 8], "neck_hidden_sizes": [4, 4, 4, 8, 8, 8, 16]}
MOBILE |= {"num_attention_heads": 2, "image_size": SIDE, "output_stride": 8}
EFFICIENT = {"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128}
SEGFORMER = STAGES | {"num_encoder_blocks": 2, "sr_ratios": [2, 1], "patch_sizes": [7, 3]}
SEGFORMER |= {"strides": [4, 2], "num_attention_heads": [1, 2], "mlp_ratios": [2, 2]}
TIMM_VIT = {"img_size": SIDE, "patch_size": 8, "embed_dim": 16, "depth": 2, "num_heads": 2}
TIMM_SWIN = {"img_size": SIDE, **SWIN}
SCALED = {"ls_init_value": 1.0}
PIXELS = "processor_pixels"

IMAGE_FAMILIES = [
    ImageFamily("BEiT", "beit", POOLED, VIT, "visual_prompt", processor="Beit"),
    ImageFamily("CLIP's image tower", "clip", POOLED, TOWERS, processor="CLIP"),
    ImageFamily(
        "ConvNeXt", "convnext", POOLED, STAGES | {"num_stages": 2}, CONVOLUTIONAL, "", "ConvNext"
    ),
    ImageFamily("DeiT", "deit", CLASS, VIT, processor="DeiT"),
    ImageFamily("DINOv2", "dinov2", POOLED, VIT, processor="Bit"),
    ImageFamily("DINOv2 with registers", "dinov2_with_registers", POOLED, VIT, processor="Bit"),
    ImageFamily(
        "EfficientNet", "efficientnet", POOLED, EFFICIENT, CONVOLUTIONAL, PIXELS, "EfficientNet"
    ),
    ImageFamily("I-JEPA", "ijepa", PATCHES, VIT),
    ImageFamily("MobileViT", "mobilevit", POOLED, MOBILE, "visual_prompt", PIXELS, "MobileViT"),
    ImageFamily(
        "ResNet", "resnet", POOLED, STAGES | {"embedding_size": 8}, CONVOLUTIONAL, "", "ConvNext"
    ),
    ImageFamily("SegFormer", "segformer", PATCHES, SEGFORMER, "visual_prompt", "", "Segformer"),
    ImageFamily("SigLIP's image tower", "siglip", POOLED, TOWERS, "", "", "Siglip"),
    ImageFamily("Swin", "swin", POOLED, SWIN | {"image_size": SIDE}, "visual_prompt"),
    ImageFamily("ViT", "vit", CLASS, VIT),
    ImageFamily(
        "ViT with `do_normalize: false`",
        "vit",
        CLASS,
        VIT,
        "",
        PIXELS,
        "ViT",
        {"do_normalize": False},
    ),
    ImageFamily("ViT-MAE, with no patch masked", "vit_mae", CLASS, VIT),
    ImageFamily("ViT-MSN", "vit_msn", CLASS, VIT),
    TimmFamily("timm's ConvNeXt", "test_convnext", POOLED, SCALED, "lora adalora visual_prompt"),
    TimmFamily("timm's EfficientNet", "test_efficientnet", POOLED, {}, CONVOLUTIONAL),
    TimmFamily("timm's ResNet", "test_resnet", POOLED, {}, CONVOLUTIONAL),
    TimmFamily("timm's Swin", "swin_tiny_patch4_window7_224", POOLED, TIMM_SWIN, "visual_prompt"),
    TimmFamily("timm's ViT", "vit_tiny_patch16_224", POOLED, TIMM_VIT),
]
FAMILIES = {family.title: family for family in TEXT_FAMILIES + IMAGE_FAMILIES}


def table(heading, families):
    tunings = TUNINGS[families[0].modality]
    alike = defaultdict(list)
    for family in families:
        refused = ", ".join(f"`{tuning}`" for tuning in tunings if not family.suits(tuning))
        alike[family.reads, refused or "None"].append(family.title)
    rows = [[heading, "The head reads", "Refused tunings"]]
    rows += [["; ".join(titles), *shared] for shared, titles in alike.items()]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def with_tables(page):
    tables = f"{table('Text family', TEXT_FAMILIES)}\n\n{table('Image family', IMAGE_FAMILIES)}"
    between = r"(?s)(?<=<!-- families -->).*(?=<!-- /families -->)"
    written, places = re.subn(between, f"\n\n{tables}\n\n", page)
    assert places == 1, f"{PAGE} has lost the comments that mark the table's place"
    return written


if __name__ == "__main__":
    PAGE.write_text(with_tables(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
