import runpy

import pytest

torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")


@pytest.fixture(scope="module")
def example(root):
    return runpy.run_path(str(root / "examples/runtime/torch_resnet.py"))


def test_the_example_matches_pytorch(example, capsys):
    example["main"]()
    assert capsys.readouterr().out.count("largest difference") == 2


def test_another_resnet_runs_in_an_arena_no_larger_than_its_peak(example):
    model, batch = torchvision.models.resnet50().eval(), torch.randn(1, 3, 64, 64)
    program = torch.export.export(model, (batch,))
    runtime = example["compile_exported"](program)
    (memory,) = runtime.dry_run()
    assert memory.arena_bytes == max(memory.live_bytes) < memory.unshared_bytes / 4

    runtime.bind(program.graph_signature.user_inputs[0], batch.numpy())
    runtime.run()
    logits = example["as_tensor"](runtime.output(program.graph_signature.user_outputs[0]))
    torch.testing.assert_close(logits, model(batch).detach())
