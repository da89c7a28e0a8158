"""`fit` on many architectures. It takes minutes, so only `.ci/full checkpoint` runs it."""

import copy

import pytest
import torch
import torchvision
import transformers as hf
from fitting import assert_trains_alike, flops, least, peak, text
from torch import nn

import plansmith.torch

SIZES = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 4}
SIZES |= {"num_attention_heads": 4}
CAUSAL = SIZES | {"vocab_size": 128, "num_key_value_heads": 2, "use_cache": False}
BOTH = {"d_model": 64, "encoder_layers": 3, "decoder_layers": 3, "vocab_size": 128}
BOTH |= {"encoder_attention_heads": 4, "decoder_attention_heads": 4, "use_cache": False}
BOTH |= {"encoder_ffn_dim": 128, "decoder_ffn_dim": 128}
BOTH |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}


def padded():
    mask = torch.ones(2, 128, dtype=torch.long)
    mask[0, 100:] = 0
    return text(2, 128) | {"attention_mask": mask}


def images(name="pixel_values", size=64):
    return {name: torch.randn(4, 3, size, size), "labels": torch.randint(2, (4,))}


class Wrapped(nn.Module):
    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, x, labels=None):
        output = self.net(x)
        output = output[0] if isinstance(output, tuple) else output
        return hf.utils.ModelOutput(loss=output.square().mean())


def causal(config):
    return hf.AutoModelForCausalLM.from_config(config), padded()


def vision(name, **options):
    return Wrapped(torchvision.models.get_model(name, num_classes=10, **options)), images("x")


EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
MODELS = {
    "qwen3": lambda: causal(hf.Qwen3Config(**CAUSAL, head_dim=16)),
    "qwen3 moe": lambda: causal(hf.Qwen3MoeConfig(**CAUSAL, **EXPERTS)),
    "eager experts": lambda: causal(
        hf.MixtralConfig(**CAUSAL, num_local_experts=4, experts_implementation="eager")
    ),
    "gemma3": lambda: causal(hf.Gemma3TextConfig(**CAUSAL, head_dim=16, sliding_window=32)),
    "neox": lambda: causal(hf.GPTNeoXConfig(**CAUSAL)),
    "opt": lambda: causal(hf.OPTConfig(**CAUSAL, ffn_dim=128, word_embed_proj_dim=64)),
    "bloom": lambda: causal(hf.BloomConfig(vocab_size=128, n_layer=4, use_cache=False)),
    "bert": lambda: (hf.BertForMaskedLM(hf.BertConfig(**SIZES, vocab_size=128)), padded()),
    "bart": lambda: (hf.BartForConditionalGeneration(hf.BartConfig(**BOTH)), padded()),
    "whisper": lambda: (
        hf.WhisperForConditionalGeneration(
            hf.WhisperConfig(**BOTH, num_mel_bins=16, max_source_positions=128)
        ),
        {"input_features": torch.randn(2, 16, 256), "labels": text(2, 32)["labels"]},
    ),
    "swin": lambda: (
        hf.SwinForImageClassification(
            hf.SwinConfig(
                image_size=64, embed_dim=16, depths=[2, 2], num_heads=[2, 4], window_size=4
            )
        ),
        images(),
    ),
    "mobilenet": lambda: vision("mobilenet_v3_small"),
    "densenet": lambda: (
        Wrapped(torchvision.models.DenseNet(8, (3, 4), 16, num_classes=10)),
        images("x"),
    ),
    "encoder": lambda: (
        Wrapped(nn.TransformerEncoder(nn.TransformerEncoderLayer(64, 4, 128, batch_first=True), 4)),
        {"x": torch.randn(4, 64, 64)},
    ),
    "lstm": lambda: (
        Wrapped(nn.Sequential(*(nn.Linear(64, 64), nn.Tanh()) * 12, nn.LSTM(64, 8))),
        {"x": torch.randn(64, 16, 64)},
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_it_fits_with_the_plain_gradients_and_beats_the_models_own_checkpointing(name):
    torch.manual_seed(0)
    model, batch = MODELS[name]()
    plain, peer = copy.deepcopy(model.train()), copy.deepcopy(model)
    lowest = least(model, batch)
    if has_peer := hasattr(peer, "gradient_checkpointing_enable"):
        peer.gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": False})
    theirs = peak(peer, batch)
    assert lowest < theirs
    for budget in (lowest, theirs if has_peer else (lowest + theirs) // 2):
        plansmith.torch.fit(model, batch, budget)
        assert_trains_alike(model, plain, lambda model: model(**batch).loss)
        twin = copy.deepcopy(model)
        assert peak(twin, batch) <= budget
    assert peak(twin, {key: value[:1] for key, value in batch.items()}) <= budget
    assert not has_peer or flops(twin, batch) <= flops(peer, batch)
