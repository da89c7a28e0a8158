"""One trial: the loss after 40 steps of gradient descent in a narrow valley."""

import argparse
import sys

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rate", type=float, required=True)
parser.add_argument("--momentum", type=float, default=0)
flags = parser.parse_args()

loss = 0.1
for curvature in (1, 4, 16, 64):
    weight, velocity = 1.0, 0.0
    for _ in range(40):
        velocity = flags.momentum * velocity + curvature * weight
        weight -= flags.rate * velocity
    loss += curvature * weight**2
if loss > 100:
    sys.exit("the loss diverged")
print(f"loss: {loss:.5f}")
