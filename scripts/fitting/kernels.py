"""What single kernels and collectives reach on each GPU, from NVIDIA's aiconfigurator tables."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from scipy.optimize import least_squares

SYSTEMS = {
    "A100": "a100_sxm",
    "H100": "h100_sxm",
    "H200": "h200_sxm",
    "B200": "b200_sxm",
    "B300": "b300_sxm",
    "GB200": "gb200",
    "GB300": "gb300",
    "L40S": "l40s",
}
# Each figure with its standard error, as a share of it.
Fitted = dict[str, tuple[float, float]]


def _table(folder: Path, pattern: str) -> pd.DataFrame:
    """The newest version's rows, with times in seconds."""

    def version(path: Path) -> list[int]:
        return [int(part) for part in path.parent.name.split(".") if part.isdigit()]

    rows = pd.read_parquet(max(folder.glob(pattern), key=version))
    return rows.assign(seconds=rows.latency / 1e3)


def _fit(model: Callable[..., pd.Series], seconds: pd.Series, **start: float) -> Fitted:
    def residuals(logs: np.ndarray) -> np.ndarray:
        return np.log(model(*np.exp(logs)) / seconds).to_numpy()

    # No kernel starts in under a microsecond, though the noise of a slow GPU's tables can say so.
    logs = np.log(list(start.values()))
    found = least_squares(
        residuals, logs, bounds=(np.log(1e-6), np.inf), loss="soft_l1", f_scale=0.1
    )
    errors = np.sqrt(np.diag(np.linalg.pinv(found.jac.T @ found.jac)) * np.mean(found.fun**2))
    return dict(zip(start, zip(np.exp(found.x), errors, strict=True), strict=True))


def _products(folder: Path, flops: float, bandwidth: float) -> Fitted:
    rows = _table(folder, "gemm/vllm/*/gemm_perf.parquet").query("n >= 2048 and k >= 2048")

    def seconds(rows: pd.DataFrame, width: float, share: float, memory: float) -> pd.Series:
        moved = width * rows.n * rows.k + 2.0 * rows.m * (rows.n + rows.k)
        work = 2.0 * rows.m * rows.n * rows.k
        return np.hypot(work / (flops * share), moved / (bandwidth * memory))

    plain = rows[rows.gemm_dtype == "bfloat16"]
    found = _fit(
        lambda share, memory, start: seconds(plain, 2, share, memory) + start,
        plain.seconds,
        products=0.7,
        memory=0.8,
        kernel_s=3e-6,
    )
    memory = found["memory"][0]
    for name, dtype, width in [("fp8_products", "fp8", 1), ("fp4_products", "nvfp4", 0.5)]:
        # Large products only, where the cast of the input is slight.
        narrow = rows[rows.gemm_dtype == dtype].query("m >= 4096 and n >= 8192 and k >= 4096")
        found[name] = (0.0, 0.0)
        if len(narrow):
            found |= _fit(
                lambda share, rows=narrow, width=width: seconds(rows, width, share, memory),
                narrow.seconds,
                **{name: 1.0},
            )
    return found


def _attention(folder: Path, flops: float, bandwidth: float) -> Fitted:
    usual = "head_dim == 128 and kv_cache_dtype == 'bfloat16' and num_heads >= 8"
    prefill, decode = (
        _table(folder, f"attention/vllm/*/{phase}_attention_perf.parquet").query(usual)
        for phase in ["context", "generation"]
    )
    prefill, decode = (
        rows[rows.get("window_size", 0 * rows.step) == 0] for rows in [prefill, decode]
    )
    prefill = prefill.query("isl >= 4096")
    decode = decode.query("step >= 1024 and batch_size >= 16")
    work = 2.0 * prefill.batch_size * prefill.isl**2 * prefill.num_heads * 128
    read = 4.0 * decode.batch_size * decode.step * decode.num_key_value_heads * 128
    return _fit(lambda share: work / (flops * share), prefill.seconds, attention=0.5) | _fit(
        lambda share, start: read / (bandwidth * share) + start,
        decode.seconds,
        cache_reads=0.8,
        decode_attention_s=1e-5,
    )


def _experts(folder: Path, flops: float, memory_rate: float) -> Fitted:
    rows = _table(folder, "moe/vllm/*/moe_perf.parquet").query(
        "moe_dtype in ['bfloat16', 'float16'] and moe_ep_size <= 8"
    )
    # Balanced routing where it was measured, and otherwise the least skewed.
    rows = rows[rows.distribution == rows.distribution.min()]
    expert = 3.0 * rows.hidden_size * rows.inter_size / (rows.moe_tp_size * rows.moe_ep_size)
    visits = rows.num_tokens * rows.topk
    moved = 2 * expert * np.minimum(visits, rows.num_experts)
    return _fit(
        lambda share, start: (
            np.hypot(2 * visits * expert / (flops * share), moved / memory_rate) + start
        ),
        rows.seconds,
        expert_products=0.5,
        routing_s=3e-5,
    )


def _collectives(folder: Path, link: float) -> Fitted:
    rows = _table(folder, "comm/nccl/*/nccl_perf.parquet").query("nccl_dtype == 'half'")
    rows = rows[rows.num_gpus == rows.num_gpus.max()]
    found: Fitted = {}
    for name, operation in [("gather", "all_gather"), ("all_to_all", "alltoall")]:
        timed = rows[rows.op_name == operation]
        moved = 2.0 * timed.message_size * (1 - 1 / timed.num_gpus)
        found |= _fit(
            lambda share, start, moved=moved: moved / (link * share) + start,
            timed.seconds,
            **{name: 0.7, f"{name}_s": 1e-5},
        )
    small = _table(folder, "comm/vllm/*/custom_allreduce_perf.parquet").query(
        "backend == 'vllm_graph' and message_size <= 65536 and num_gpus >= 4"
    )
    return found | _fit(lambda start: start + 0 * small.seconds, small.seconds, all_reduce_s=1e-5)


def fit() -> dict[str, Fitted]:
    """By GPU: rates as shares of the data sheet's, and latencies in seconds."""
    package = find_spec("aiconfigurator_core")
    assert package and package.submodule_search_locations, "aiconfigurator-core is not installed"
    root = Path(next(iter(package.submodule_search_locations)), "systems")
    fitted = {}
    for name, system in SYSTEMS.items():
        sheet = yaml.safe_load((root / f"{system}.yaml").read_text())
        flops, bandwidth = sheet["gpu"]["bfloat16_tc_flops"], sheet["gpu"]["mem_bw"]
        folder = root / "data" / system
        found = _products(folder, flops, bandwidth) | _attention(folder, flops, bandwidth)
        found |= _experts(folder, flops, bandwidth * found["memory"][0])
        # The L40S was measured over 1 GB/s links, which say nothing of PCIe as it usually is.
        links = SYSTEMS["A100"] if name == "L40S" else system
        link = yaml.safe_load((root / f"{links}.yaml").read_text())["node"]["intra_node_bw"]
        fitted[name] = found | _collectives(root / "data" / links, link)
    return fitted
