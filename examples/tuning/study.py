"""An Optuna study that uses the tuner. It fits a line by gradient descent, in 40 steps."""

import numpy as np

try:
    import optuna
except ImportError:
    print('This example needs Optuna: pip install "plansmith[optuna]"')
    raise SystemExit from None

from plansmith.optuna import Sampler

inputs = np.random.default_rng(0).normal(size=(200, 4)) * [1, 2, 4, 8]
targets = inputs @ [1.0, -2.0, 0.5, 3.0]


def loss(trial: optuna.Trial) -> float:
    rate = trial.suggest_float("rate", 1e-5, 0.02, log=True)
    has_momentum = trial.suggest_categorical("optimiser", ["plain", "momentum"]) == "momentum"
    momentum = trial.suggest_float("momentum", 0, 0.99) if has_momentum else 0
    weights, velocity = np.zeros(4), np.zeros(4)
    for _ in range(40):
        velocity = momentum * velocity + inputs.T @ (inputs @ weights - targets) / len(inputs)
        weights -= rate * velocity
    return float(np.mean((inputs @ weights - targets) ** 2))


optuna.logging.set_verbosity(optuna.logging.WARNING)
study = optuna.create_study(sampler=Sampler(seed=0))
study.optimize(loss, n_trials=30)
print(f"{study.best_value:.2g} with {study.best_params}")
