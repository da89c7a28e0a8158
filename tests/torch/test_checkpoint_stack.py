"""`plansmith.torch` with what surrounds a model: the compiler, other ranks, files, the Trainer."""

import copy
import datetime
import json
import multiprocessing
import time
from functools import partial

import pytest
import torch
import torch.distributed as dist
import transformers
from fitting import (
    assert_trains_alike,
    fit_tightly,
    llama,
    peak,
    perceptron,
    recomputes,
    text,
    train,
)
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import plansmith.torch
from plansmith import Error
from plansmith.torch.trainer import FitCallback


@pytest.mark.parametrize("order", ["fit, compile", "compile, fit"])
def test_torch_compile_in_either_order(order):
    torch._dynamo.reset()
    model, batch = llama(2), text(2, 128)
    plain = copy.deepcopy(model)
    budget = 0.6 * peak(plain, batch)
    if order == "fit, compile":
        plansmith.torch.fit(model, batch, budget)
    compiled = torch.compile(model, backend="aot_eager")
    if order == "compile, fit":
        plansmith.torch.fit(compiled, batch, budget)

    def loss(twin):
        return (compiled if twin is model else twin)(**batch).loss

    assert_trains_alike(model, plain, loss, rtol=1e-5, atol=1e-6)
    assert peak(compiled, batch) <= budget


def test_a_compiled_step_and_compiled_parts_leave_the_tape_alone():
    torch._dynamo.reset()
    model, batch, traced = llama(2), text(2, 128), []
    plain = copy.deepcopy(model)

    def backend(graph, _inputs):
        traced.append(graph)
        return graph.forward

    for layer in model.model.layers:
        layer.mlp.compile(backend=backend)
    fit_tightly(model, batch)
    torch.compile(train, backend=backend)(model, batch)
    train(plain, batch)
    for ours, theirs in zip(model.parameters(), plain.parameters(), strict=True):
        assert torch.equal(ours.grad, theirs.grad)
    assert not traced


class Summed(nn.Module):
    def forward(self, x):
        y = x.sin()
        dist.all_reduce(y.detach())
        return y.cos()


def under_ddp(rank):
    model = perceptron(3)
    model[4].weight = model[0].weight
    model.insert(6, Summed())
    plain, x = copy.deepcopy(model), torch.randn(2048, 32) + rank
    model, plain = (nn.parallel.DistributedDataParallel(twin) for twin in (model, plain))
    fit_tightly(model, x)
    assert_trains_alike(model, plain, lambda model: model(x).sum())


def chunked_under_ddp():
    wrap = partial(nn.parallel.DistributedDataParallel, find_unused_parameters=True)
    model, plain = (wrap(llama(1, vocab_size=1024)) for _ in range(2))
    batch = text(2, 64)
    assert plansmith.torch.fit(model, batch, "1.2MB").chunks_loss
    assert_trains_alike(model, plain, lambda model: model(**batch).loss, rtol=1e-4, atol=1e-6)


def under_fsdp(rank, fits_first):
    mesh = init_device_mesh("cpu", (2,))
    model, plain = llama(4), llama(4)

    def shard(model):
        for module in (*model.model.layers, model):
            fully_shard(module, mesh=mesh)

    shard(plain)
    if not fits_first:
        shard(model)
    # The ranks have other samples, and so by themselves other schedules.
    plan = fit_tightly(model, text(2, 128 - 60 * rank), slack=1 + 0.5 * (rank or not fits_first))
    if fits_first:
        assert rank or any(region.last > region.first for region in plan.solution.regions)
        shard(model)
    for lengths in ((68, 68), (20, 66), (9, 12)):
        for twin in (model, plain):
            twin.zero_grad()
            twin(**text(2, lengths[rank])).loss.backward()
        for ours, theirs in zip(model.parameters(), plain.parameters(), strict=True):
            assert torch.equal(ours.grad.to_local(), theirs.grad.to_local())
    programs = [None, None]
    dist.all_gather_object(programs, plan._runner.recipe.program)
    assert programs[0] == programs[1]
    with pytest.raises(Error, match="no schedule is known to fit"):
        model(**text(2, (16, 2000)[rank]))


def one_rank(rank, store):
    limit = datetime.timedelta(seconds=120)
    dist.init_process_group("gloo", f"file://{store}", limit, rank=rank, world_size=2)
    torch.manual_seed(0)
    under_ddp(rank)
    chunked_under_ddp()
    under_fsdp(rank, fits_first=True)
    under_fsdp(rank, fits_first=False)
    dist.destroy_process_group()


def test_ddp_and_fsdp2_on_two_ranks(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    start = multiprocessing.get_context("spawn").Process
    ranks = [start(target=one_rank, args=(rank, tmp_path / "store")) for rank in range(2)]
    for rank in ranks:
        rank.start()
    deadline = time.monotonic() + 600
    for rank in ranks:
        rank.join(max(deadline - time.monotonic(), 0))
        rank.kill()
    assert [rank.exitcode for rank in ranks] == [0, 0]


def test_one_model_and_budget_give_one_plan_and_it_survives_its_file(tmp_path):
    batch, paths = text(2, 128), [tmp_path / "first.json", tmp_path / "second.json"]
    for seed, path in enumerate(paths):
        model = llama(2, attention_dropout=0.1)
        torch.manual_seed(seed)
        plan = plansmith.torch.fit(model, batch, "3MB")
        plan.save(path)
    assert recomputes(plan) and paths[0].read_text() == paths[1].read_text()

    model, plain = llama(2, attention_dropout=0.1), llama(2, attention_dropout=0.1)
    loaded = plansmith.torch.load(model, paths[0], sample=batch)
    assert (loaded.solution, loaded.stages) == (plan.solution, plan.stages)
    assert peak(model, batch) <= 3e6 and peak(model, text(2, 100)) <= 3e6
    assert_trains_alike(model, plain, lambda model: model(**batch).loss)

    fields = json.loads(paths[0].read_text())
    for twin, content, message in [
        (llama(3), json.dumps(fields), "a model with other parameters"),
        (model, json.dumps(fields | {"version": 2}), "of version 2"),
        (model, json.dumps(fields | {"recipe": {}}), "not a saved plan"),
        (model, "[1", "not a saved plan"),
    ]:
        paths[1].write_text(content)
        with pytest.raises(Error, match=f"second.json: .*{message}"):
            plansmith.torch.load(twin, paths[1])


def test_a_stored_plan_still_opens(root):
    model, x = perceptron(2), torch.randn(512, 32)
    plain = copy.deepcopy(model)
    assert recomputes(plansmith.torch.load(model, root / "tests/torch/stored-plan.json"))
    assert_trains_alike(model, plain, lambda model: model(x).sum())


def test_the_trainer_ends_with_the_plain_weights(tmp_path):
    # The batches grow, so that the first plan does not cover them all.
    rows = [{k: v[0] for k, v in text(1, n).items()} for n in (4, 4, 128, 128, 90, 90)]
    callback, models = FitCallback("0.9MB"), [llama(2, attention_dropout=0.0) for _ in range(2)]
    for model, callbacks in zip(models, ([callback], []), strict=True):
        arguments = transformers.TrainingArguments(
            tmp_path,
            per_device_train_batch_size=2,
            num_train_epochs=1,
            train_sampling_strategy="sequential",
            save_strategy="no",
            disable_tqdm=True,
            use_cpu=True,
        )
        transformers.Trainer(model, arguments, train_dataset=rows, callbacks=callbacks).train()
    assert recomputes(callback.plan) and "forward" not in vars(models[0])
    torch.testing.assert_close(*(model.state_dict() for model in models), rtol=0, atol=0)
