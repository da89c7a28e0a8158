"""ExecuTorch's own runtime, on programs that we lay out."""

import pytest
import torch
import transformers

runtime = pytest.importorskip("executorch.runtime")


class Llama(torch.nn.Module):
    def __init__(self):
        super().__init__()
        config = transformers.LlamaConfig(
            vocab_size=256,
            hidden_size=64,
            intermediate_size=176,
            num_hidden_layers=2,
            num_attention_heads=4,
            attn_implementation="eager",
        )
        self.model = transformers.LlamaForCausalLM(config)

    def forward(self, tokens):
        return self.model(tokens, use_cache=False).logits


class Branching(torch.nn.Module):
    def forward(self, x):
        y = x.float().sin()
        return y + torch.cond(y.sum() > 0, lambda z: z.cos() * 2, lambda z: z.exp() + 1, [y * 3])


@pytest.mark.parametrize("make", [Llama, Branching])
@torch.no_grad()
def test_a_pte_gives_the_model_s_output_in_no_more_memory(make, tmp_path):
    from executorch.exir import ExecutorchBackendConfig, to_edge

    from plansmith.executorch import memory_planning_pass

    torch.manual_seed(0)
    model, tokens = make().eval(), torch.randint(256, (1, 32))
    configs = [
        ExecutorchBackendConfig(),
        ExecutorchBackendConfig(memory_planning_pass=memory_planning_pass()),
    ]
    programs = [
        to_edge(torch.export.export(model, (tokens,))).to_executorch(config) for config in configs
    ]
    greedy, ours = (
        sum(p.executorch_program.execution_plan[0].non_const_buffer_sizes) for p in programs
    )
    print(f"{make.__name__}: {ours} bytes, against {greedy}")
    assert ours <= greedy
    (tmp_path / "model.pte").write_bytes(programs[1].buffer)
    method = runtime.Runtime.get().load_program(tmp_path / "model.pte").load_method("forward")
    torch.testing.assert_close(method.execute([tokens])[0], model(tokens), rtol=1e-4, atol=1e-4)
