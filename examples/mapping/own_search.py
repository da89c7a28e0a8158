"""A search of one's own: score 100,000 loop orders and bypass choices in one call."""

from pathlib import Path

import numpy as np

from plansmith import mapping

HERE = Path(__file__).parent
problem = mapping.load(
    *(HERE / f"{name}.yaml" for name in ("accelerator", "tables", "conv", "mapping"))
)
assert problem.mapping is not None
evaluator = mapping.Evaluator(problem)

random = np.random.default_rng(0)
rows = np.tile(evaluator.encode(problem.mapping), (100_000, 1))
fields = evaluator.fields(rows)
random.permuted(fields.temporal_order, axis=-1, out=fields.temporal_order)
fields.keep[:, problem.levels.index("Registers")] = random.integers(0, 8, len(rows))

scores = evaluator.score(rows)
best = np.argmin(scores["energy_pj"] * scores["cycles"])
print(
    f"from {problem.evaluate().energy_pj / 1e6:.1f} uJ to {scores['energy_pj'][best] / 1e6:.1f} uJ"
)
print(problem.mapping_to_yaml(evaluator.decode(rows[best])))
