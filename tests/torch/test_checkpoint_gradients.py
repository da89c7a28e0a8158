"""Whatever a model does, its gradients after `fit` are the plain ones, or there is an error."""

import copy
import io
import random

import numpy as np
import peft
import pytest
import torch
from fitting import (
    DEVICES,
    assert_trains_alike,
    fit_tightly,
    llama,
    peak_of,
    perceptron,
    recomputes,
    text,
)
from torch import nn
from torch.utils.checkpoint import checkpoint as torch_checkpoint

import plansmith.torch
from plansmith import Error, checkpoint

X = torch.randn(512, 32, generator=torch.Generator().manual_seed(0))


class Residual(nn.Module):
    def __init__(self, between=torch.add, *more):
        super().__init__()
        torch.manual_seed(0)
        parts = nn.Linear(32, 64), nn.GELU(), *more, nn.Linear(64, 32)
        self.layers = nn.ModuleList(copy.deepcopy(nn.Sequential(*parts)) for _ in range(5))
        self.between = between

    def forward(self, x):
        for layer in self.layers:
            x = self.between(layer(x), x)
        return x


def assert_alike_at_two_budgets(model, loss=lambda model: model(X).square().mean()):
    plain = copy.deepcopy(model)
    lowest = fit_tightly(model, X).budget_bytes
    assert_trains_alike(model, plain, loss)
    assert recomputes(plansmith.torch.fit(model, X, 1.3 * lowest))
    assert_trains_alike(model, plain, loss)


def through_numpy(y, x):
    y.detach().numpy()[:] += 1
    return y + x


BETWEEN = {
    "y += x": lambda y, x: y.add_(x),
    "relu_": lambda y, x: y.relu_(),
    "a slice": lambda y, x: (y[:, :9].mul_(2), y + x)[1],
    "data": lambda y, x: (y.data.clamp_(-0.1, 0.1), y + x)[1],
    "numpy": through_numpy,
}


@pytest.mark.parametrize("between", BETWEEN)
def test_a_write_between_blocks_is_rerun(between):
    assert_alike_at_two_budgets(Residual(BETWEEN[between]))


def test_a_hook_that_writes_runs_once_and_counts():
    model, calls = Residual(), []
    for layer in model.layers:
        layer.register_forward_hook(lambda _, __, output: output.mul_(0.5))
    model.layers[0][0].register_forward_hook(lambda *_: calls.append(1))
    assert_alike_at_two_budgets(model)
    calls.clear()
    model(X).sum().backward()
    assert calls == [1]


class Kernel(torch.autograd.Function):
    """It writes past the dispatcher, as a Triton kernel does."""

    @staticmethod
    def forward(ctx, x):
        y = torch.empty_like(x)
        np.tanh(x.detach().numpy(), out=y.numpy())
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx, gradient):
        return gradient * (1 - ctx.saved_tensors[0] ** 2)


class Odd(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.kind, self.calls, self.generator = kind, 0, torch.Generator().manual_seed(1)
        self.register_buffer("mean", torch.zeros(64))

    def forward(self, x):
        self.calls += 1
        if self.kind == "python":
            return x * random.uniform(0.5, 1.5) * (1 + self.calls % 2)
        if self.kind == "generator":
            return x * torch.rand(x.shape, generator=self.generator)
        if self.kind == "buffer":
            self.mean.lerp_(x.detach().mean(0), 0.5)
            return (x - self.mean).sin()
        if self.kind == "kernel":
            return Kernel.apply(x).exp()
        if self.kind == "complex":
            pairs = torch.view_as_complex(x.sin().unflatten(1, (32, 2)))
            return torch.view_as_real(pairs.conj() * pairs.exp()).flatten(1)
        if self.kind == "routing":
            rows = (x[:, 0] > x[:, 1]).nonzero()[:, 0]
            return x.index_add(0, rows, x[rows].tanh())
        return torch_checkpoint(torch.sin, x.exp(), use_reentrant=False)


@pytest.mark.parametrize(
    "kind", ["python", "generator", "buffer", "kernel", "complex", "routing", "checkpoint"]
)
def test_two_forwards_of_a_block_with_state_or_odd_operators(kind):
    model = Residual(torch.add, Odd(kind))
    assert_alike_at_two_budgets(model, lambda model: model(X).mean() - model(-X).square().mean())


def test_spectral_norm_and_functional_call():
    def new():
        torch.manual_seed(0)
        layers = (nn.utils.spectral_norm(nn.Linear(32, 32)) for _ in range(6))
        return nn.Sequential(*(part for layer in layers for part in (layer, nn.Tanh())))

    model, plain = new(), new()
    fit_tightly(model, X)
    assert_trains_alike(model, plain, lambda model: model(X).mean() - model(-X).square().mean())

    def with_other_weights(model):
        weights = {name: 1.5 * weight for name, weight in model.named_parameters()}
        return torch.func.functional_call(model, weights, X).square().mean()

    assert_trains_alike(model, plain, with_other_weights)


def test_an_adapter_may_be_switched_before_the_backward():
    config = peft.LoraConfig(r=4, target_modules=["q_proj", "up_proj"], init_lora_weights=False)
    model, batch = peft.get_peft_model(llama(2), config), text(2, 64)
    model.add_adapter("other", config)
    plain = copy.deepcopy(model)
    fit_tightly(model, batch)

    def loss(model):
        model.set_adapter("default")
        value = model(**batch).loss
        model.set_adapter("other")
        return value + model(**batch).loss

    assert_trains_alike(model, plain, loss)


@pytest.mark.parametrize("write", [lambda p: p.detach().add_(1), lambda p: p.data.add_(1)])
def test_a_parameter_that_changes_before_the_backward_is_an_error(write):
    model = Residual()
    fit_tightly(model, X)
    loss = model(X).sum()
    write(model.layers[0][0].bias)
    with pytest.raises(Error, match="changed in place between the forward and the backward"):
        loss.backward()


@pytest.mark.parametrize("hooks", ["on parameters", "on accumulators"])
def test_fit_takes_no_step_of_an_optimizer_in_the_backward(hooks):
    model = Residual()
    plain = copy.deepcopy(model)
    for twin in (model, plain):
        if hooks == "on accumulators":
            from torch.distributed.optim import _apply_optimizer_in_backward

            _apply_optimizer_in_backward(torch.optim.Adam, twin.parameters(), {})
            continue
        for parameter in twin.parameters():
            optimizer = torch.optim.Adam([parameter])
            parameter.register_post_accumulate_grad_hook(lambda _, adam=optimizer: adam.step())
    fit_tightly(model, X)
    assert_trains_alike(model, plain, lambda model: model(X).square().mean())


def test_fit_leaves_a_parameter_that_the_forward_writes():
    model = nn.Sequential(nn.Embedding(128, 32, max_norm=1.0), *perceptron(2))
    plain, tokens = copy.deepcopy(model), torch.randint(128, (512,))
    fit_tightly(model, tokens)
    assert torch.equal(model[0].weight, plain[0].weight)
    assert_trains_alike(model, plain, lambda model: model(tokens).square().sum())


def test_the_key_value_cache_is_right_or_refused():
    model, batch = llama(2), text(2, 64)
    plain, tokens = copy.deepcopy(model), batch["input_ids"]
    fit_tightly(model, batch)

    def continued(model, **request):
        cache = model(tokens[:, :8], **request).past_key_values
        return model(tokens[:, 8:12], past_key_values=cache).logits.square().mean()

    assert_trains_alike(model, plain, lambda model: continued(model, use_cache=True))
    with pytest.raises(Error, match="use_cache=True"):
        continued(model)
    assert_trains_alike(model.eval(), plain.eval(), continued)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("autocast", [False, True])
def test_dropout_batch_norm_and_autocast_survive_nested_recomputation(autocast, device):
    model, x = perceptron(6).to(device), torch.randn(2048, 32, device=device)
    plain = copy.deepcopy(model)
    plan = fit_tightly(model, x)
    assert max(region.depth for region in plan.solution.regions) > 1
    assert range(1, 3) in plan.stages

    def loss(model):
        with torch.autocast(device, torch.bfloat16, enabled=autocast):
            return model(x).float().square().mean()

    assert_trains_alike(model, plain, loss)


def test_the_device_and_the_default_device_are_those_of_each_call():
    model = Residual(lambda y, x: (y + torch.arange(32)).sin() + x, nn.Dropout())
    fit_tightly(model, X)
    with torch.device("meta"):
        output = model.to("meta")(X.to("meta"))
    output.sum().backward()
    assert model.layers[0][0].weight.grad.is_meta


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.utils.parametrizations.spectral_norm(nn.Linear(16, 16))

    def forward(self, pair, *, scale=1.0):
        left, right = pair
        return right, (left + self.mix(right).tanh().exp() * scale).sin()


class Tower(nn.Module):
    def __init__(self):
        super().__init__()
        shared = Pair()
        self.blocks = nn.ModuleList([Pair(), shared, Pair(), shared, Pair()])
        self.gate = nn.Parameter(torch.ones(16))
        self.order = range(5)

    def forward(self, left, right):
        pair, scale = (left, right), self.gate.sigmoid()
        for index in self.order:
            pair = self.blocks[index](pair, scale=scale)
        return {"pair": pair}


def test_tuples_keywords_and_blocks_that_are_shared_skipped_or_reordered():
    model, sample = Tower(), (torch.randn(2048, 16), torch.randn(2048, 16))
    plain = copy.deepcopy(model)
    fit_tightly(model, sample)
    for order in (range(5), [1, 2, 3, 4], [0, 1, 3], [4, 0, 2, 2]):
        model.order = plain.order = order
        assert_trains_alike(model, plain, lambda model: sum(model(*sample)["pair"]).sum())

    model = nn.Sequential(*(Pair() for _ in range(4)))
    plain = copy.deepcopy(model)
    fit_tightly(model, sample)
    assert_trains_alike(model, plain, lambda model: sum(model(sample)).sum())


def test_a_bare_module_list_with_and_without_writes_between():
    model = Residual().layers
    plain = copy.deepcopy(model)
    budget = fit_tightly(model, X).budget_bytes

    def through(model, between=lambda x: x, x=X):
        for block in model:
            x = between(block(x))
        return x

    assert peak_of(model, lambda: through(model).sum().backward(), X) <= budget
    assert_trains_alike(model, plain, lambda model: through(model).sum())
    assert_trains_alike(model, plain, lambda model: through(model, torch.relu_).sum())
    with pytest.raises(Error, match="like the largest batch"):
        through(model, x=X.repeat(2, 1))


def test_frozen_stages_and_an_overwritten_input():
    model, x = nn.Sequential(nn.ELU(inplace=True), *perceptron(4)), torch.randn(2048, 32)
    model[:6].requires_grad_(False)
    plain, original = copy.deepcopy(model), x.clone()
    fit_tightly(model, x)
    assert torch.equal(x, original)
    assert_trains_alike(model, plain, lambda model: model(x.clone()).sum())


def test_a_fitted_model_is_still_an_ordinary_one():
    model = perceptron(3)
    plain, state = copy.deepcopy(model), torch.get_rng_state()
    plan = fit_tightly(model, X)
    assert torch.equal(state, torch.get_rng_state())
    assert all(parameter.grad is None for parameter in model.parameters())
    assert checkpoint.replay(plan.chain, plan.solution.schedule).time_s == plan.solution.time_s

    saved = io.BytesIO()
    torch.save(model, saved)
    loaded = torch.load(io.BytesIO(saved.getvalue()), weights_only=False)
    for twin in (copy.deepcopy(model), loaded):
        assert_trains_alike(twin, copy.deepcopy(plain), lambda model: model(X).sum())

    def with_penalty(model):
        x = X.clone().requires_grad_()
        (slope,) = torch.autograd.grad(model(x).square().sum(), x, create_graph=True)
        return slope.square().mean()

    assert_trains_alike(model, plain, with_penalty)
    loss, weight = model(X).sum(), model[0].weight
    assert torch.equal(*(torch.autograd.grad(loss, weight, retain_graph=True)[0] for _ in "ab"))

    plan.remove()
    assert not any("forward" in vars(module) for module in model.modules())
