"""`plansmith.torch` on real models: peaks by PyTorch's own counters, and exact gradients."""

import copy
import io
import itertools
import re
import subprocess
import sys

import pytest
import torch
import torchvision
import transformers
from torch import nn
from torch.utils.checkpoint import checkpoint_sequential

import plansmith.torch
from plansmith import Error, checkpoint

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=NO_GPU)]
torch.set_num_threads(1)
torch.backends.cudnn.deterministic = True


def peak_of(model, step, *inputs):
    """The peak of `step()`, with its inputs and without parameters or their gradients."""
    for parameter in model.parameters():
        parameter.grad = torch.zeros_like(parameter)
    held = sum(tensor.nbytes for tensor in inputs)
    if inputs[0].is_cuda:
        torch.cuda.reset_peak_memory_stats()
        start = torch.cuda.memory_allocated()
        step()
        return held + torch.cuda.max_memory_allocated() - start
    with torch.profiler.profile(profile_memory=True) as profile:
        step()
    events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    return held + max(itertools.accumulate(e.nbytes() for e in events if e.name() == "[memory]"))


def assert_trains_alike(model, plain, loss):
    for twin in (model, plain):
        twin.zero_grad()
        torch.manual_seed(5)
        for _ in range(2):
            loss(twin).backward()
        twin.next_random = torch.rand(1, device=next(twin.parameters()).device)
    assert model.next_random == plain.next_random
    exact = {} if model.next_random.is_cuda else {"rtol": 0, "atol": 0}
    assert list(model.state_dict()) == list(plain.state_dict())
    torch.testing.assert_close(model.state_dict(), plain.state_dict(), **exact)
    for ours, theirs in zip(model.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, **exact)


def least(model, sample, **options):
    with pytest.raises(Error, match="no schedule fits") as refusal:
        plansmith.torch.fit(model, sample, 1, **options)
    return int(re.search(r"(\d+) bytes would do", str(refusal.value))[1])


def fit_tightly(model, sample, **options):
    plan = plansmith.torch.fit(model, sample, least(model, sample, **options), **options)
    assert plan.solution.regions
    return plan


def recomputed(plan):
    ftime = plan.chain.to_dict()["ftime"]
    return sum(sum(ftime[region.first : region.last + 1]) for region in plan.solution.regions)


class Case:
    """A model, and the same computation as a list of modules for `checkpoint_sequential`."""

    def loss(self, model):
        return self.criterion(model(**self.sample))

    def train(self, model):
        output = model(**self.sample)
        self.criterion(output).backward()

    def peak(self, model):
        return peak_of(model, lambda: self.train(model), *self.sample.values())

    def fit(self, budget):
        return plansmith.torch.fit(self.model, self.sample, budget, loss=self.criterion)


class ResNet(Case):
    def __init__(self, device):
        self.model = torchvision.models.resnet50(num_classes=10, width_per_group=16).to(device)
        self.sample = {"x": torch.randn(8, 3, 64, 64, device=device)}

    def criterion(self, output):
        return output.logsumexp(1).mean()

    def in_segments(self, model, segments):
        stem = nn.Sequential(model.conv1, model.bn1, model.relu)
        layers = [*model.layer1, *model.layer2, *model.layer3, *model.layer4]
        head = nn.Sequential(model.avgpool, nn.Flatten(), model.fc)
        stages = [stem, model.maxpool, *layers, head]
        output = checkpoint_sequential(stages, segments, self.sample["x"], use_reentrant=False)
        self.criterion(output).backward()
        return 1 + len(stages) // segments * (segments - 1)  # The stem is two of our stages.


class Gpt2(Case):
    def __init__(self, device):
        sizes = {"n_layer": 8, "n_embd": 64, "n_head": 4, "vocab_size": 256, "n_positions": 128}
        config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
        self.model = transformers.GPT2LMHeadModel(config).to(device)
        tokens = torch.randint(256, (4, 128), device=device)
        self.sample = {"input_ids": tokens, "labels": tokens}

    def criterion(self, output):
        return output.loss

    def in_segments(self, model, segments):
        blocks = model.transformer.h

        class Segments(nn.Module):
            def forward(self, hidden, *_args, **_kwargs):
                return checkpoint_sequential(list(blocks), segments, hidden, use_reentrant=False)

        model.transformer.h = nn.ModuleList([Segments()])
        self.train(model)
        model.transformer.h = blocks
        return len(blocks) // segments * (segments - 1)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", [ResNet, Gpt2])
def test_real_models_stay_within_three_budgets_with_the_same_gradients(kind, device):
    case = kind(device)
    plain = copy.deepcopy(case.model)
    case.train(plain)
    lowest, highest = least(case.model, case.sample, loss=case.criterion), case.peak(plain)
    assert lowest < highest / 2
    costs = []
    for share in (0.02, 0.3, 0.7):
        budget = lowest + share * (highest - lowest)
        plan = case.fit(budget)
        assert case.peak(case.model) <= budget
        assert plan.peak_memory_bytes > 0.85 * plan.solution.peak_memory_bytes
        costs.append(sum(region.last + 1 - region.first for region in plan.solution.regions))
    assert costs[0] > costs[2] > 0
    case.model.load_state_dict(plain.state_dict())
    assert_trains_alike(case.model, plain, case.loss)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", [ResNet, Gpt2])
def test_it_recomputes_no_more_than_checkpoint_sequential(kind, device):
    case = kind(device)
    plain = copy.deepcopy(case.model)
    rivals = []
    for segments in range(2, 9):
        stages = case.in_segments(plain, segments)
        step = lambda segments=segments: case.in_segments(plain, segments)
        rivals.append((peak_of(plain, step, *case.sample.values()), stages))
    for budget in {min(rivals)[0], rivals[0][0]}:
        fewest = min(stages for peak, stages in rivals if peak <= budget)
        plan = case.fit(budget)
        assert case.peak(case.model) <= budget
        assert recomputed(plan) <= sum(plan.chain.to_dict()["ftime"][:fewest]) * (1 + 1e-9)


def perceptron(layers=8):
    def layer():
        return nn.Linear(32, 32), nn.BatchNorm1d(32), nn.ReLU(inplace=True), nn.Dropout(0.3)

    return nn.Sequential(*(module for _ in range(layers) for module in layer()))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("autocast", [False, True])
def test_dropout_batch_norm_and_autocast_survive_nested_recomputation(autocast, device):
    model, x = perceptron().to(device), torch.randn(2048, 32, device=device)
    plain = copy.deepcopy(model)

    def loss(model):
        with torch.autocast(device, torch.bfloat16, enabled=autocast):
            return model(x).float().square().mean()

    with torch.autocast(device, torch.bfloat16, enabled=autocast):
        plan = fit_tightly(model, x)
    assert max(region.depth for region in plan.solution.regions) > 1
    assert range(1, 3) in plan.stages
    assert_trains_alike(model, plain, loss)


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
        self.blocks = nn.ModuleList([Pair(), shared, Pair(), shared, Pair(), Pair()])
        self.gate = nn.Parameter(torch.ones(16))
        self.skipped = None

    def forward(self, left, right):
        pair, scale = (left, right), self.gate.sigmoid()
        for index, block in enumerate(self.blocks):
            if index != self.skipped:
                pair = block(pair, scale=scale)
        return {"pair": pair}


def test_tuples_keywords_shared_blocks_and_skipped_blocks():
    model, sample = Tower(), (torch.randn(4096, 16), torch.randn(4096, 16))
    plain = copy.deepcopy(model)
    fit_tightly(model, sample)
    for model.skipped in (None, 0, 2, 5):
        plain.skipped = model.skipped
        assert_trains_alike(model, plain, lambda model: sum(model(*sample)["pair"]).sum())

    model = nn.Sequential(*(Pair() for _ in range(5)))
    plain = copy.deepcopy(model)
    fit_tightly(model, sample)
    assert_trains_alike(model, plain, lambda model: sum(model(sample)).sum())


def test_frozen_stages_and_an_overwritten_input():
    model, x = nn.Sequential(nn.ELU(inplace=True), *perceptron(4)), torch.randn(2048, 32)
    model[:6].requires_grad_(False)
    plain, original = copy.deepcopy(model), x.clone()
    fit_tightly(model, x)
    assert torch.equal(x, original)
    assert_trains_alike(model, plain, lambda model: model(x.clone()).sum())


def test_a_forward_that_saves_nothing_is_measured_by_itself():
    wide = nn.Sequential(nn.Linear(8, 512), nn.GELU(), nn.Linear(512, 8))
    model = nn.Sequential(nn.Linear(8, 8), wide)
    lists = plansmith.torch.measure(model, torch.randn(256, 8), blocks=model).to_dict()
    assert lists["ftmp_nograd"][1] > lists["ftmp"][1] + 256 * 512 * 4


def test_a_fitted_model_is_still_an_ordinary_one():
    model, x = perceptron(4), torch.randn(2048, 32)
    plain, random = copy.deepcopy(model), torch.get_rng_state()
    plan = fit_tightly(model, x)
    assert torch.equal(random, torch.get_rng_state())
    assert all(parameter.grad is None for parameter in model.parameters())
    assert checkpoint.replay(plan.chain, plan.solution.schedule).time_s == plan.solution.time_s

    saved = io.BytesIO()
    torch.save(model, saved)
    for twin in (
        copy.deepcopy(model),
        torch.load(io.BytesIO(saved.getvalue()), weights_only=False),
    ):
        assert_trains_alike(twin, copy.deepcopy(plain), lambda model: model(x).sum())
    # Two forwards before one backward, and two backwards after one forward.
    assert_trains_alike(model, plain, lambda model: (model(x) * model(x[:99]).mean()).sum())
    loss, weight = model(x).sum(), model[0].weight
    assert torch.equal(*(torch.autograd.grad(loss, weight, retain_graph=True)[0] for _ in "ab"))

    plan.remove()
    assert not any("forward" in vars(module) for module in model.modules())


def test_blocks_out_of_order_are_refused():
    model = perceptron(1)
    with pytest.raises(Error, match="once each and in order"):
        plansmith.torch.fit(model, torch.randn(4, 32), 1e9, blocks=[model[1], model[0]])


def train_one_rank(rank, store):
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    torch.manual_seed(0)
    model = perceptron(4)
    model[4].weight = model[0].weight
    plain, x = copy.deepcopy(model), torch.randn(2048, 32) + rank
    model, plain = (nn.parallel.DistributedDataParallel(twin) for twin in (model, plain))
    fit_tightly(model, x)
    assert_trains_alike(model, plain, lambda model: model(x).sum())
    torch.distributed.destroy_process_group()


def test_gradients_are_the_same_under_ddp(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.start_processes(train_one_rank, (tmp_path / "store",), nprocs=2)


def test_the_example_runs(root):
    example = root / "examples/checkpoint/torch_resnet.py"
    run = subprocess.run([sys.executable, example], capture_output=True, text=True, check=False)
    assert run.returncode == 0 and "peak" in run.stdout, run.stderr
