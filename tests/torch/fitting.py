"""What the tests of `plansmith.torch` share: small models, and PyTorch's own counters."""

import itertools
import random
import re

import pytest
import torch
import transformers
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

import plansmith.torch
from plansmith import Error

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=NO_GPU)]
torch.set_num_threads(1)
torch.backends.cudnn.deterministic = True


def peak_of(model, step, *inputs):
    """The peak of `step()`, with its inputs and without parameters or their gradients."""
    for parameter in model.parameters():
        parameter.grad = torch.zeros_like(parameter) if parameter.requires_grad else None
    held = sum(tensor.nbytes for tensor in inputs)
    if inputs[0].is_cuda:
        torch.cuda.reset_peak_memory_stats()
        start = torch.cuda.memory_allocated()
        step()
        return held + torch.cuda.max_memory_allocated() - start
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        step()
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    return held + max(itertools.accumulate(e.nbytes() for e in events if e.name() == "[memory]"))


def train(model, batch):
    output = model(**batch)
    output.loss.backward()


def peak(model, batch):
    return peak_of(model, lambda: train(model, batch), *batch.values())


def flops(model, batch):
    attention = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    formulas = {attention: lambda query, key, *_, **__: 4 * query.numel() * key[-2]}
    with FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        train(model, batch)
    return counter.get_total_flops()


def assert_trains_alike(model, plain, loss, **tolerance):
    for twin in (model, plain):
        twin.zero_grad()
        torch.manual_seed(5)
        random.seed(5)
        for _ in range(2):
            loss(twin).backward()
        twin.next_random = torch.rand(1, device=next(twin.parameters()).device), random.random()
    assert model.next_random == plain.next_random
    if not tolerance and not model.next_random[0].is_cuda:
        tolerance = {"rtol": 0, "atol": 0}
    assert list(model.state_dict()) == list(plain.state_dict())
    torch.testing.assert_close(model.state_dict(), plain.state_dict(), **tolerance)
    for ours, theirs in zip(model.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, **tolerance)


def least(model, sample, **options):
    with pytest.raises(Error, match="no schedule fits") as refusal:
        plansmith.torch.fit(model, sample, 1, **options)
    return int(re.search(r"(\d+) bytes would do", str(refusal.value))[1])


def recomputes(plan):
    return bool(plan.solution.regions) or any(plan.solution.options)


def fit_tightly(model, sample, slack=1, **options):
    plan = plansmith.torch.fit(model, sample, slack * least(model, sample, **options), **options)
    assert recomputes(plan)
    return plan


def perceptron(layers=8):
    def layer():
        return nn.Linear(32, 32), nn.BatchNorm1d(32), nn.ReLU(inplace=True), nn.Dropout(0.3)

    return nn.Sequential(*(module for _ in range(layers) for module in layer()))


def llama(layers=4, **changes):
    torch.manual_seed(0)
    sizes = {"vocab_size": 128, "hidden_size": 32, "intermediate_size": 88}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "num_hidden_layers": layers}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes | heads | changes))


def text(rows, length, device="cpu"):
    tokens = torch.randint(128, (rows, length), generator=torch.Generator().manual_seed(length))
    return {"input_ids": tokens.to(device), "labels": tokens.clone().to(device)}
