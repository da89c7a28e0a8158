"""`plansmith.torch` on real models: budgets, peers, other shapes and the loss."""

import copy
import runpy
from functools import partial

import pytest
import torch
import torchvision
import transformers
from fitting import (
    DEVICES,
    assert_trains_alike,
    flops,
    least,
    llama,
    peak,
    peak_of,
    recomputes,
    text,
)
from torch import nn
from torch.utils.checkpoint import create_selective_checkpoint_contexts

import plansmith.torch
from plansmith import Error, checkpoint

CLOSE = {"rtol": 1e-4, "atol": 1e-5}


class Classifier(nn.Module):
    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, images):
        return transformers.utils.ModelOutput(loss=self.net(images).logsumexp(1).mean())


class UNet(nn.Module):
    def __init__(self):
        super().__init__()

        def stack(inputs):
            parts = nn.Conv2d(inputs, 16, 3, padding=1), nn.GroupNorm(4, 16), nn.SiLU()
            return nn.Sequential(*parts, nn.Conv2d(16, 16, 3, padding=1), nn.SiLU())

        self.down = nn.ModuleList([stack(3), stack(16), stack(16)])
        self.up = nn.ModuleList([stack(32), stack(32)])

    def forward(self, x):
        skips = []
        for block in self.down:
            skips.append(x := block(x))
            x = nn.functional.avg_pool2d(x, 2)
        x = skips.pop()
        for block in self.up:
            x = block(torch.cat([nn.functional.interpolate(x, scale_factor=2.0), skips.pop()], 1))
        return x.mean((2, 3))


def resnet():
    net = torchvision.models.ResNet(
        torchvision.models.resnet.Bottleneck, [2, 2, 1, 1], num_classes=10, width_per_group=8
    )
    return Classifier(net), {"images": torch.randn(8, 3, 64, 64)}


def unet():
    return Classifier(UNet()), {"images": torch.randn(4, 3, 32, 32)}


def gpt2():
    sizes = {"n_layer": 4, "n_embd": 32, "n_head": 4, "vocab_size": 128, "n_positions": 64}
    config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0, use_cache=False)
    return transformers.GPT2LMHeadModel(config), text(4, 64)


def t5():
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 128, "num_layers": 2, "num_heads": 4}
    config = transformers.T5Config(**sizes, vocab_size=128, decoder_start_token_id=0)
    batch = text(2, 96) | {"labels": text(2, 32)["labels"]}
    return transformers.T5ForConditionalGeneration(config), batch


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("make", [resnet, unet, gpt2])
def test_real_models_stay_within_their_budgets_with_the_same_gradients(make, device):
    model, batch = make()
    model, batch = model.to(device), {name: value.to(device) for name, value in batch.items()}
    plain = copy.deepcopy(model)
    lowest, highest = least(model, batch), peak(copy.deepcopy(plain), batch)
    assert lowest < 0.65 * highest
    times = []
    for budget in (lowest, (lowest + highest) // 2):
        plan = plansmith.torch.fit(model, batch, budget)
        assert_trains_alike(model, plain, lambda model: model(**batch).loss)
        assert 0.85 * budget < peak(copy.deepcopy(model), batch) <= budget
        times.append(plan.solution.time_s)
    assert times[0] > times[1]


@pytest.mark.parametrize("make", [lambda: (llama(6), text(2, 128)), t5], ids=["llama", "t5"])
def test_at_each_peers_peak_it_recomputes_no_more(make):
    model, batch = make()
    aten = torch.ops.aten
    attention = [aten._scaled_dot_product_flash_attention_for_cpu.default]
    peaks = []
    for kept in ([], attention, [*attention, aten.mm.default, aten.bmm.default]):
        peer = copy.deepcopy(model)
        contexts = partial(create_selective_checkpoint_contexts, kept)
        options = {"use_reentrant": False, "context_fn": contexts}
        peer.gradient_checkpointing_enable(gradient_checkpointing_kwargs=options)
        if (budget := peak(peer, batch)) not in peaks:
            peaks.append(budget)
            plansmith.torch.fit(model, batch, budget)
            assert peak(model, batch) <= budget and flops(model, batch) <= flops(peer, batch)
    assert least(model, batch) < min(peaks)


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_each_shape_gets_a_schedule_that_fits_or_an_error(attention):
    model, sample = llama(attn_implementation=attention), text(4, 96)
    plain = copy.deepcopy(model)
    budget = 0.5 * peak(plain, sample)
    plansmith.torch.fit(model, sample, budget)
    extra = {}
    for shape in [(4, 96), (4, 30), (1, 96), (4, 70), (3, 90), (4, 110), (5, 96), (8, 50)]:
        batch = text(*shape)
        assert peak(model, batch) <= budget, shape
        extra[shape] = flops(model, batch) / flops(plain, batch) - 1
    assert extra[4, 30] == extra[1, 96] == 0 and extra[4, 70] <= extra[4, 96] < extra[4, 110]
    assert_trains_alike(model, plain, lambda model: model(**text(4, 110)).loss)
    with pytest.raises(Error, match=r"input_ids \[4, 960\].*sample had input_ids \[4, 96\]"):
        model(**text(4, 960))


def test_padding_and_embeddings_that_the_sample_did_not_have():
    model, mask = llama(3), torch.ones(2, 128, dtype=torch.long)
    batch, plain = text(2, 128) | {"attention_mask": mask}, copy.deepcopy(model)
    budget = 0.5 * peak(plain, batch)
    plansmith.torch.fit(model, batch, budget)
    assert mask.all() and peak(model, batch) <= budget
    mask[0, 100:] = 0
    assert peak(model, batch) <= budget
    embeddings = torch.randn(2, 100, 32)
    assert_trains_alike(model, plain, lambda m: m(inputs_embeds=embeddings).logits.sum(), **CLOSE)


@pytest.mark.parametrize("kind", ["llama", "softcapped", "autocast"])
def test_a_large_vocabulary_is_chunked_only_when_the_budget_asks(kind):
    model, batch = llama(2, vocab_size=2048, tie_word_embeddings=True), text(2, 256)
    if kind == "softcapped":
        sizes = {"hidden_size": 32, "intermediate_size": 64, "head_dim": 8, "vocab_size": 2048}
        config = transformers.Gemma2Config(**sizes, num_hidden_layers=1, num_attention_heads=4)
        model = transformers.Gemma2ForCausalLM(config)
    batch["labels"][0, :99] = -100
    plain = copy.deepcopy(model)
    autocast = partial(torch.autocast, "cpu", torch.bfloat16, enabled=kind == "autocast")

    def loss(model, **more):
        with autocast():
            return model(**batch, **more).loss

    with autocast():
        ample = plansmith.torch.fit(model, batch, "1GB")
        budget = ample.peak_memory_bytes * (0.5 if kind == "softcapped" else 0.25)
        assert plansmith.torch.fit(model, batch, budget).chunks_loss and not ample.chunks_loss
    assert peak_of(model, lambda: loss(model).backward(), *batch.values()) <= budget
    tolerance = {"rtol": 1e-4, "atol": 1e-3 if kind == "autocast" else 1e-6}
    assert_trains_alike(model, plain, partial(loss, num_items_in_batch=77), **tolerance)
    assert_trains_alike(model, plain, lambda m: m(**batch).logits[:, 5].square().mean())
    output = model(**batch)
    torch.testing.assert_close(output.loss, plain(**batch).loss)
    output.loss.backward()
    torch.optim.SGD(model.parameters()).step()
    with pytest.raises(Error, match="read them before the backward"):
        output.logits.argmax(-1)


def test_a_measured_chain_is_an_ordinary_one():
    wide = nn.Sequential(nn.Linear(8, 512), nn.GELU(), nn.Linear(512, 8))
    model, x = nn.Sequential(nn.Linear(8, 8), wide, copy.deepcopy(wide)), torch.randn(256, 8)
    chain = plansmith.torch.measure(model, x, blocks=model)
    lists = chain.to_dict()
    assert lists["ftmp_nograd"][1] > lists["ftmp"][1] + 256 * 512 * 4
    assert checkpoint.solve(chain, 1e8, slots=500).status == "optimal"
    assert plansmith.torch.measure(model, x, blocks=model, options=True).to_dict()["options"][1]


def test_a_budget_may_be_a_share_of_the_free_memory():
    model, x = nn.Linear(8, 8), torch.randn(4, 8)
    half, tenth = (plansmith.torch.fit(model, x, share) for share in ("50%", 0.1))
    assert half.budget_bytes == pytest.approx(5 * tenth.budget_bytes, rel=0.5)
    assert not recomputes(half)
    for budget in ("150%", "a lot", -1):
        with pytest.raises(Error, match="budget: "):
            plansmith.torch.fit(model, x, budget)


@pytest.mark.parametrize("name", ["torch_resnet", "torch_trainer"])
def test_the_example_runs(name, root, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(root / f"examples/checkpoint/{name}.py"))
    assert "peak" in capsys.readouterr().out
