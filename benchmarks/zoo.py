"""The model card's figures that `pointnudge predict` does not give.

python -m benchmarks.zoo DATA NAME...    (a classifier, or an auto-encoder's name or file)
"""

import sys

import torch

import pointnudge as pn
from pointnudge.distances import chamfer
from pointnudge.networks import load_network


def main(path: str, *names: str) -> None:
    data = pn.load_data(path, split="test")
    for name in names:
        network = load_network(name)
        if network.architecture == "autoencoder":
            pairs = ((network(points), points) for points in data.points.split(16))
            error = torch.cat([chamfer(a, b) + chamfer(b, a) for a, b in pairs]).mean()
            print(f"{name}: two-way Chamfer error {error:.5f}")
            continue
        points, accuracies = data.points, []
        for _ in range(3):
            points = points[:, :, [2, 1, 0]] * torch.tensor([1, 1, -1])
            accuracies.append(f"{(pn.Victim(network).predict(points) == data.labels).float().mean():.1%}")
        print(f"{name}: accuracy after 1, 2 and 3 quarter turns", *accuracies)


if __name__ == "__main__":
    main(*sys.argv[1:])
