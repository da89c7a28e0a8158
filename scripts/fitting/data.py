"""The measured runs, and the estimator's figures for them."""

import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

Constants = dict[str, float]
FAMILIES = {
    "llama": "Llama",
    "deepseek": "DeepSeek",
    "kimi": "DeepSeek",
    "qwen": "Qwen",
    "nemotron": "Nemotron",
    "gpt-oss": "gpt-oss",
    "mistral": "Mistral",
    "mpt": "MPT",
    "gpt": "GPT",
    "nanotron": "nanotron",
}


def family(model: str) -> str:
    return next(name for word, name in FAMILIES.items() if word in model.lower())


def nested(constants: Constants) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for path, value in constants.items():
        *owners, name = path.split(".")
        branch = tree
        for owner in owners:
            branch = branch.setdefault(owner, {})
        branch[name] = value
    return tree


def _tables(reference: Path) -> dict[str, pd.DataFrame]:
    def read(name: str) -> pd.DataFrame:
        return pd.read_csv(reference / name, dtype=str, keep_default_na=False)

    modern = read("llm-modern/train.csv")
    modern["model"] = [str((reference / "llm-modern" / path).resolve()) for path in modern.model]
    # The source reran the pipelines that predate a fix.
    nanotron = read("llm-measured/train_nanotron.csv").query("pp == '1' or after_pp_fix != '0'")
    shapes = read("llm-measured/train_alephalpha_inferred_inputs.csv")
    aleph_alpha = read("llm-measured/train_alephalpha.csv").query("status in ['ok', 'oom']")
    known = aleph_alpha.drop(columns=shapes.columns.drop("model"), errors="ignore")
    return {
        "today's runs": modern,
        "Megatron-LM, 2021": read("llm-measured/train_megatron.csv"),
        "llm-foundry": read("llm-measured/train_llmfoundry.csv"),
        "nanotron": nanotron,
        "Aleph Alpha": known.merge(shapes, on="model"),
        "generation": read("llm-measured/generate_llm_inference_bench.csv"),
    }


def _facts(name: str, table: pd.DataFrame) -> pd.DataFrame:
    """What was measured of each run, and what it is a case of."""

    def column(key: str, default: str = "") -> pd.Series:
        return table[key] if key in table else pd.Series(default, index=table.index)

    def number(key: str) -> pd.Series:
        return pd.to_numeric(column(key), errors="coerce")

    is_generation = name == "generation"
    return pd.DataFrame(
        {
            "table": name,
            "family": [family(Path(model).name) for model in table.model],
            "sort": "generation" if is_generation else column("framework", "plain"),
            "gpu": table.gpu,
            "time_s": number("latency_s" if is_generation else "step_time_s"),
            "memory_bytes": number("peak_memory_gib") * 2**30,
            "ran": column("status", "ok") == "ok",
            "is_flash": column("attention_kernel").str.match("flash|$"),
            "sweep": column("sweep"),
        }
    )


class Runs:
    """`rows` has each table's runs, and `steps` the RL steps."""

    def __init__(self, estimator: str, reference: Path, scratch: Path) -> None:
        paths, facts = [], []
        # Runs that ran out are apart, since only the fit of memory needs them.
        for name, table in _tables(reference).items():
            for ran in [True, False]:
                part = table[_facts(name, table).ran == ran]
                if len(part):
                    paths.append(scratch / f"{len(paths)}.csv")
                    part.to_csv(paths[-1], index=False)
                    facts.append(_facts(name, part).assign(input=len(facts)))
        self.rows = pd.concat(facts, ignore_index=True)
        self.steps = pd.read_csv(reference / "llm-modern/rl/index.csv")
        self.steps["family"] = [family(model) for model in self.steps.model]
        self.steps["input"] = len(paths) + self.steps.index
        paths += [reference / "llm-modern/rl" / name for name in self.steps.file]
        self._process = subprocess.Popen(
            [estimator, *paths], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def _ask(self, constants: Constants, inputs: list[int]) -> list[Any]:
        assert self._process.stdin and self._process.stdout
        request = {"constants": nested(constants), "inputs": inputs}
        print(json.dumps(request), file=self._process.stdin, flush=True)
        answers: list[Any] = json.loads(self._process.stdout.readline())
        return answers

    def estimate_rows(self, constants: Constants, rows: pd.DataFrame) -> np.ndarray:
        """Each row's time, memory, and the memory that would fit."""
        inputs = rows.input.unique().tolist()
        figures = np.full((len(self.rows), 3), np.nan)
        figures[self.rows.input.isin(inputs)] = np.concatenate(self._ask(constants, inputs))
        return figures[rows.index]

    def estimate_steps(self, constants: Constants, steps: pd.DataFrame) -> pd.DataFrame:
        """The phases of each step, under the names of the measured ones."""

        def phases(step: dict[str, Any], framework: str) -> dict[str, float]:
            time_s = {call["call"]: call["time_s"] for call in step["calls"]}
            sync_s = step["calls"][0]["weight_transfer_s"]
            return {
                "step_time_s": step["step_time_s"],
                # verl times the move of weights as a part of generation.
                "gen_s": time_s["actor_gen"] + (sync_s if framework == "verl" else 0),
                "train_s": time_s["actor_train"],
                "old_log_prob_s": time_s["actor_inf"],
                "ref_s": time_s.get("ref_inf", np.nan),
                "old_and_ref_s": time_s["actor_inf"] + time_s.get("ref_inf", 0),
                "weight_sync_s": sync_s,
                "fits": step["overflow"] is None,
            }

        answers = self._ask(constants, steps.input.tolist())
        return pd.DataFrame(map(phases, answers, steps.framework), index=steps.index)
