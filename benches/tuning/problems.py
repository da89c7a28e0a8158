"""Continuous and conditional problems, as Optuna objectives. Each returns its regret.

The test functions are the usual ones of Surjanovic and Bingham's library, moved where their optimum
would lie at the centre. The tuner's defaults were chosen on DEVELOPMENT alone.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

Objective = Callable[[Any], float]


def _vector(trial: Any, size: int, low: float, high: float) -> Any:
    return np.array([trial.suggest_float(f"x{i}", low, high) for i in range(size)])


def _moved(x: Any, by: float) -> Any:
    return x - by * np.sin(1.0 + 2.0 * np.arange(len(x)))


def branin(trial: Any) -> float:
    x, y = trial.suggest_float("x", -5, 10), trial.suggest_float("y", 0, 15)
    valley = y - 5.1 * x**2 / (4 * math.pi**2) + 5 * x / math.pi - 6
    return float(valley**2 + 10 * (1 - 1 / (8 * math.pi)) * (math.cos(x) + 1))


def _hartmann(x: Any, widths: Any, centres: Any) -> float:
    distances = (np.array(widths) * (x - 1e-4 * np.array(centres)) ** 2).sum(axis=1)
    return float(-np.array([1, 1.2, 3, 3.2]) @ np.exp(-distances))


def hartmann3(trial: Any) -> float:
    widths = [[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]]
    centres = [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]
    return _hartmann(_vector(trial, 3, 0, 1), widths, centres) + 3.86277979


def hartmann6(trial: Any) -> float:
    widths = [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
    centres = [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
    return _hartmann(_vector(trial, 6, 0, 1), widths, centres) + 3.32236802


def ackley5(trial: Any) -> float:
    x = _moved(_vector(trial, 5, -20, 20), 9)
    funnel, ripples = np.exp(-0.2 * np.sqrt(np.mean(x**2))), np.exp(np.cos(2 * np.pi * x).mean())
    return float(20 + math.e - 20 * funnel - ripples)


def rosenbrock4(trial: Any) -> float:
    x = _vector(trial, 4, -2, 2)
    return float((100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum())


def styblinski_tang4(trial: Any) -> float:
    x = _vector(trial, 4, -5, 5)
    return float(((x**4 - 16 * x**2 + 5 * x) / 2 + 39.16616571).sum())


def ellipsoid10(trial: Any) -> float:
    x = _moved(_vector(trial, 10, -5, 5), 3)
    return float((np.logspace(0, 2, 10) * x**2).sum())


def goldstein_price(trial: Any) -> float:
    x, y = _vector(trial, 2, -2, 2)
    first = 1 + (x + y + 1) ** 2 * (19 - 14 * x + 3 * x**2 - 14 * y + 6 * x * y + 3 * y**2)
    second = (2 * x - 3 * y) ** 2 * (18 - 32 * x + 12 * x**2 + 48 * y - 36 * x * y + 27 * y**2)
    return float(first * (30 + second) - 3)


def michalewicz5(trial: Any) -> float:
    x = _vector(trial, 5, 0, math.pi)
    return float(4.687658 - (np.sin(x) * np.sin(np.arange(1, 6) * x**2 / np.pi) ** 20).sum())


def double_sum6(trial: Any) -> float:
    return float((_moved(_vector(trial, 6, -5, 5), 3).cumsum() ** 2).sum())


def camel(trial: Any) -> float:
    x, y = trial.suggest_float("x", -3, 3), trial.suggest_float("y", -2, 2)
    return float((4 - 2.1 * x**2 + x**4 / 3) * x**2 + x * y + (4 * y**2 - 4) * y**2 + 1.03162846)


def beale(trial: Any) -> float:
    x, y = _vector(trial, 2, -4.5, 4.5)
    return float(sum((c - x + x * y**k) ** 2 for k, c in ((1, 1.5), (2, 2.25), (3, 2.625))))


def levy5(trial: Any) -> float:
    w = 1 + (_moved(_vector(trial, 5, -10, 10), 4) - 1) / 4
    inner = ((w[:-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:-1] + 1) ** 2)).sum()
    last = (w[-1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[-1]) ** 2)
    return float(np.sin(np.pi * w[0]) ** 2 + inner + last)


def rastrigin3(trial: Any) -> float:
    x = _moved(_vector(trial, 3, -5.12, 5.12), 2)
    return float((10 + x**2 - 10 * np.cos(2 * np.pi * x)).sum())


def griewank8(trial: Any) -> float:
    x = _moved(_vector(trial, 8, -600, 600), 250)
    return float(1 + (x**2).sum() / 4000 - np.cos(x / np.sqrt(np.arange(1, 9))).prod())


def optimiser(trial: Any) -> float:
    """Each optimiser has settings of its own, and its own best learning rate."""
    name = trial.suggest_categorical("optimiser", ["sgd", "adam", "lion"])
    rate = math.log10(trial.suggest_float("rate", 1e-6, 1, log=True))
    batch = math.log2(trial.suggest_int("batch", 8, 512, log=True))
    loss = 0.03 * (batch - 6) ** 2
    if name == "sgd":
        momentum = trial.suggest_float("momentum", 0, 0.99)
        loss += 0.15 + 0.2 * (rate + 1 + momentum) ** 2 + (momentum - 0.9) ** 2
    elif name == "adam":
        decay = math.log10(trial.suggest_float("decay", 1e-6, 0.1, log=True))
        loss += 0.3 * (rate + 3.3 - 0.1 * (batch - 6)) ** 2 + 0.05 * (decay + 2.2) ** 2
    else:
        loss += 0.08 + 0.4 * (rate + 4.2) ** 2
    return float(2 * math.tanh(loss / 2))


def classifier(trial: Any) -> float:
    """Two families that share no parameter, one with a condition inside it."""
    if trial.suggest_categorical("family", ["forest", "svm"]) == "forest":
        depth, share = trial.suggest_int("depth", 2, 32), trial.suggest_float("share", 0.1, 1)
        return float(0.04 + 0.3 * math.exp(-depth / 4) + 0.1 * (share - 0.4) ** 2)
    cost = math.log10(trial.suggest_float("cost", 1e-3, 1e4, log=True))
    if trial.suggest_categorical("kernel", ["linear", "rbf"]) == "linear":
        return 0.08 + 0.005 * cost**2
    gamma = math.log10(trial.suggest_float("gamma", 1e-6, 10, log=True))
    return 0.5 * (1 - math.exp(-((cost + gamma + 1) ** 2) / 8 - (gamma + 2.6) ** 2 / 10))


def tree(trial: Any) -> float:
    """After Jenatton and others, "Bayesian optimization with tree-structured dependencies"."""
    first = trial.suggest_categorical("first", [0, 1])
    second = trial.suggest_categorical(f"second{first}", [0, 1])
    leaf = 2 * first + second
    shared = trial.suggest_float(f"shared{first}", 0, 1)
    return float((trial.suggest_float(f"x{leaf}", -1, 1) - 0.3) ** 2 + 0.1 * leaf + shared)


def network(trial: Any) -> float:
    """The number of layers decides how many widths there are."""
    layers = trial.suggest_int("layers", 1, 4)
    widths = [math.log2(trial.suggest_int(f"width{i}", 16, 1024, log=True)) for i in range(layers)]
    rate = math.log10(trial.suggest_float("rate", 1e-5, 0.1, log=True))
    dropout = trial.suggest_float("dropout", 0, 0.6)
    shape = sum((width - 9 + i) ** 2 for i, width in enumerate(widths)) / layers
    fit = 0.1 * abs(layers - 3) + 0.03 * shape + (dropout - 0.15) ** 2
    return math.log1p(fit + 0.2 * (rate + 2.2 + 0.3 * layers) ** 2)


def schedule(trial: Any) -> float:
    """Steps, a switch with settings behind it, and a rate past which training diverges."""
    rate = math.log10(trial.suggest_float("rate", 1e-5, 1, log=True))
    warmup = trial.suggest_int("warmup", 0, 2000, step=100)
    loss = 0.1 * (rate + 2.5) ** 2 + 0.2 * ((warmup - 600) / 1000) ** 2
    if trial.suggest_categorical("clips", [False, True]):
        loss += 0.04 * math.log10(trial.suggest_float("clip", 0.01, 100, log=True) / 0.5) ** 2
    else:
        loss += 0.05
    decay = trial.suggest_categorical("decay", ["constant", "linear", "cosine"])
    loss += {"constant": 0.2, "linear": 0.03, "cosine": 0.0}[decay]
    return 8.0 if rate > -1.6 + warmup / 2500 else float(loss)


DEVELOPMENT: list[Objective] = [
    branin,
    hartmann3,
    ackley5,
    rosenbrock4,
    styblinski_tang4,
    ellipsoid10,
    goldstein_price,
    michalewicz5,
    double_sum6,
    optimiser,
    classifier,
]
HELD_OUT: list[Objective] = [
    camel,
    beale,
    hartmann6,
    levy5,
    rastrigin3,
    griewank8,
    tree,
    network,
    schedule,
]
