"""`plansmith.torch.fit` beside PyTorch's own ways to save memory, at each one's own peak.

    python benches/checkpoint/frontier.py [MODEL ...] [--plot FOLDER] [--width N] [--steps N]

Memory is the profiler's peak with the batch and without parameters or gradients. FLOPs are by
PyTorch's formulas, with ones for the CPU's attention kernel and grouped products. Times are the
least CPU time of some steps on one thread. The compiled peer runs its graphs on the same kernels
as the others.
"""

import argparse
import copy
import itertools
import re
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torchvision
import transformers
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.backends.debugging import boxed_nop
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts
from torch.utils.flop_counter import flop_registry
from transformers.models.mixtral.modeling_mixtral import MixtralDecoderLayer

import plansmith.torch

aten = torch.ops.aten
ATTENTION = [aten._scaled_dot_product_flash_attention_for_cpu.default]
PRODUCTS = [aten.mm, aten.addmm, aten.bmm, aten.convolution, aten._grouped_mm]
FORMULAS = {
    **flop_registry,
    aten._scaled_dot_product_flash_attention_for_cpu: (
        lambda q, k, *_, **__: 4 * q.numel() * k.shape[-2]
    ),
    aten._scaled_dot_product_flash_attention_for_cpu_backward: (
        lambda _, q, k, *__, **___: 10 * q.numel() * k.shape[-2]
    ),
    aten._grouped_mm: lambda a, b, *_, **__: 2 * a.numel() * b.shape[-1],
}
Batch = dict[str, torch.Tensor]


class Classifier(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.net = torchvision.models.resnet50(num_classes=100)

    def forward(self, images: torch.Tensor, labels: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"loss": torch.nn.functional.cross_entropy(self.net(images), labels)}


def build(name: str, width: int) -> tuple[torch.nn.Module, Batch]:
    torch.manual_seed(0)
    sizes = {"hidden_size": width, "num_hidden_layers": 8, "num_attention_heads": 4}
    causal = sizes | {"num_key_value_heads": 2, "use_cache": False, "vocab_size": 256}
    tokens = torch.randint(256, (2, 256))
    text = {"input_ids": tokens, "labels": tokens.clone()}
    if name in ("llama", "vocabulary"):
        causal |= {"vocab_size": 8192} if name == "vocabulary" else {}
        config = transformers.LlamaConfig(**causal, intermediate_size=width * 11 // 4)
        return transformers.LlamaForCausalLM(config), text
    if name == "moe":
        config = transformers.MixtralConfig(
            **causal, intermediate_size=width * 3 // 2, num_local_experts=4
        )
        # In any other type, the compiler cannot trace its experts.
        return transformers.MixtralForCausalLM(config).bfloat16(), text
    if name == "t5":
        sizes = {
            "d_model": width,
            "d_kv": width // 4,
            "d_ff": 4 * width,
            "num_layers": 4,
            "num_heads": 4,
        }
        config = transformers.T5Config(**sizes, vocab_size=256, decoder_start_token_id=0)
        labels = {"labels": tokens[:, :64].clone()}
        return transformers.T5ForConditionalGeneration(config), text | labels
    labels = torch.randint(2, (8,))
    if name == "vit":
        config = transformers.ViTConfig(
            **sizes, intermediate_size=4 * width, image_size=64, patch_size=8
        )
        batch = {"pixel_values": torch.randn(8, 3, 64, 64), "labels": labels}
        return transformers.ViTForImageClassification(config), batch
    return Classifier(), {"images": torch.randn(8, 3, 96, 96), "labels": labels}


def checkpointed(model: torch.nn.Module, kept: list[Any]) -> torch.nn.Module:
    options: dict[str, Any] = {"use_reentrant": False}
    if kept:
        options["context_fn"] = partial(
            create_selective_checkpoint_contexts, kept, allow_cache_entry_mutation=True
        )
    if isinstance(model, Classifier):
        for block in model.modules():
            if isinstance(block, torchvision.models.resnet.Bottleneck):
                block.forward = partial(checkpoint, block.forward, **options)
    else:
        model.gradient_checkpointing_enable(gradient_checkpointing_kwargs=options)
    return model


class Compiled(torch.nn.Module):
    """A dispatch mode round a compiled model would make it eager, so its graphs count inside."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.flops: int | None = None
        partition = min_cut_rematerialization_partition
        backend = aot_autograd(fw_compiler=self._counting, partition_fn=partition)
        # The partitioner reruns a batch norm on statistics that it has already updated, and fails.
        for norm in model.modules():
            if isinstance(norm, torch.nn.BatchNorm2d):
                norm.track_running_stats, norm.running_mean, norm.running_var = False, None, None
        # Whole, the mixture of experts takes minutes to compile.
        regions = [module for module in model.modules() if isinstance(module, MixtralDecoderLayer)]
        for region in regions or [model]:
            region.compile(backend=backend, dynamic=False)
        self.model = model

    def _counting(self, graph: Any, inputs: Any) -> Callable[[Any], Any]:
        inner = boxed_nop(graph, inputs)

        def run(arguments: Any) -> Any:
            with nullcontext() if self.flops is None else FlopCounter() as counted:
                results = inner(arguments)
            if self.flops is not None:
                self.flops += counted.flops
            return results

        run._boxed_call = True
        return run

    def forward(self, **batch: torch.Tensor) -> Any:
        with torch._functorch.config.patch(activation_memory_budget=0.5):
            return self.model(**batch)


class FlopCounter(TorchDispatchMode):
    """PyTorch's own also follows modules, which fails inside a compiled graph."""

    flops = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if formula := FORMULAS.get(func.overloadpacket):
            self.flops += formula(*args, **kwargs or {}, out_val=result)
        return result


def step(model: torch.nn.Module, batch: Batch) -> None:
    torch.manual_seed(1)
    output = model(**batch)
    output["loss"].backward()


class Figures(NamedTuple):
    peak: int
    flops: int


def figures(model: torch.nn.Module, batch: Batch) -> Figures:
    step(model, batch)
    with torch.profiler.profile(profile_memory=True) as profile:
        step(model, batch)
    events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    peak = max(itertools.accumulate(e.nbytes() for e in events if e.name() == "[memory]"))
    peak += sum(tensor.nbytes for tensor in batch.values())
    if isinstance(model, Compiled):
        model.flops = 0
        step(model, batch)
        flops, model.flops = model.flops, None
        return Figures(peak, flops)
    with FlopCounter() as counted:
        step(model, batch)
    return Figures(peak, counted.flops)


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def time_ratio(ours: torch.nn.Module, theirs: torch.nn.Module, batch: Batch, steps: int) -> float:
    runs = [[cpu_seconds(partial(step, m, batch)) for m in (ours, theirs)] for _ in range(steps)]
    least = list(map(min, zip(*runs, strict=True)))
    return least[0] / least[1]


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def plot(
    path: Path, ours: list[tuple[float, float]], peers: dict[str, tuple[float, float]]
) -> None:
    top = max(extra for _, extra in (*ours, *peers.values())) or 1.0

    def place(point: tuple[float, float]) -> tuple[int, int]:
        return round(60 + 520 * point[0]), round(340 - 300 * point[1] / top)

    line = " ".join("{},{}".format(*place(point)) for point in sorted(ours))
    parts = [
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 380" font-size="12">',
        '<rect width="640" height="380" fill="white"/>',
        '<path d="M60 40V340H580" fill="none" stroke="gray"/>',
        f'<text x="60" y="24">{path.stem}: extra FLOPs (0 to {top:.0%}); the line is fit</text>',
        '<text x="320" y="364" text-anchor="middle">peak memory, of plain (0 to 1)</text>',
        f'<polyline points="{line}" fill="none" stroke="steelblue" stroke-width="2"/>',
    ]
    for name, (x, y) in ((name, place(point)) for name, point in peers.items()):
        parts.append(
            f'<circle cx="{x}" cy="{y}" r="4"/><text x="{x + 7}" y="{y - 5}">{name}</text>'
        )
    path.write_text("\n".join([*parts, "</svg>\n"]))


def compare(name: str, arguments: argparse.Namespace) -> None:
    model, batch = build(name, arguments.width)
    model.train()
    plain = figures(model, batch)
    step_seconds = min(cpu_seconds(partial(step, model, batch)) for _ in range(arguments.steps))
    print(f"{name}: the plain step has {plain.peak / 1e6:.1f} MB and takes {step_seconds:.2f} s")
    makers = {
        "whole blocks": partial(checkpointed, kept=[]),
        "keeping attention": partial(checkpointed, kept=ATTENTION),
        "keeping products": partial(checkpointed, kept=ATTENTION + [p.default for p in PRODUCTS]),
    } | ({} if arguments.no_compile else {"memory budget 0.5": Compiled})
    ours, fitted, fits = [], copy.deepcopy(model), []

    def relative(found: Figures) -> tuple[float, float]:
        return found.peak / plain.peak, found.flops / plain.flops - 1

    def at(budget: float) -> Figures:
        fits.append(cpu_seconds(partial(plansmith.torch.fit, fitted, batch, budget)))
        found = figures(fitted, batch)
        assert found.peak <= budget
        ours.append(relative(found))
        return found

    peers = {}
    for label, make in makers.items():
        peer = make(copy.deepcopy(model))
        theirs = peers[label] = figures(peer, batch)
        found, ratio = at(theirs.peak), time_ratio(fitted, peer, batch, arguments.steps)
        print(
            f"  {label}: memory {relative(theirs)[0]:.2f}, extra FLOPs {relative(theirs)[1]:.1%};"
            f" ours {relative(found)[1]:.1%} ({verdict(found.flops <= theirs.flops)}),"
            f" in {ratio:.2f} of its time ({verdict(ratio <= 1)})"
        )
    for lean, fast in itertools.pairwise(sorted(set(peers.values()))):
        line = Figures((lean.peak + fast.peak) // 2, (lean.flops + fast.flops) // 2)
        found = at(line.peak)
        print(
            f"  halfway, at {relative(line)[0]:.2f}: the line has {relative(line)[1]:.1%};"
            f" ours {relative(found)[1]:.1%} ({verdict(found.flops <= line.flops)})"
        )
    try:
        plansmith.torch.fit(fitted, batch, 1)
    except plansmith.Error as refusal:
        lowest = at(int(re.search(r"(\d+) bytes would do", str(refusal))[1]))
    print(
        f"  smallest: {relative(lowest)[0]:.2f}, with {relative(lowest)[1]:.0%} extra"
        f" ({verdict(lowest.peak <= min(peers.values()).peak)})"
    )
    steps = sorted(fits)[len(fits) // 2] / step_seconds
    print(f"  fit: {steps:.1f} plain steps (target 10: {verdict(steps <= 10)})", flush=True)
    if arguments.plot:
        points = {label: relative(found) for label, found in peers.items()}
        plot(arguments.plot / f"{name}.svg", [*ours, (1.0, 0.0)], points)


def main() -> None:
    names = ["llama", "moe", "t5", "vit", "resnet", "vocabulary"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(names))
    parser.add_argument("--plot", type=Path, metavar="FOLDER")
    parser.add_argument("--width", type=int, default=128, help="of the transformers")
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--no-compile", action="store_true")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(names):
        parser.error(f"there is no model {unknown.pop()}")
    if arguments.plot:
        arguments.plot.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    for name in arguments.models or names:
        torch._dynamo.reset()
        compare(name, arguments)


if __name__ == "__main__":
    main()
