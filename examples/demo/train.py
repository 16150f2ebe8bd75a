"""Trains the demo's network on scikit-learn's digits, and writes the files beside this script.

./dev python examples/requirements.txt -m examples.demo.train
"""

from pathlib import Path

import numpy as np
import torch
import tosavk
from sklearn.datasets import load_digits
from torch import nn

HERE = Path(__file__).parent
HELD_OUT = 300
EPOCHS = 30


class Digits(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU()),
            *(nn.Conv2d(16, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU()),
            *(nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(0.3), nn.Linear(32 * 4 * 4, 10)),
        )

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        probabilities: torch.Tensor = self.layers(images).softmax(1)
        return probabilities


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    images = torch.tensor(digits.images[:, None] / 16, dtype=torch.float32)
    labels = torch.tensor(digits.target)

    network = Digits()
    optimizer = torch.optim.Adam(network.parameters(), 2e-3)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images) - HELD_OUT).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network.layers(images[batch]), labels[batch]).backward()
            optimizer.step()

    network.eval().requires_grad_(False)
    images, labels = images[-HELD_OUT:], labels[-HELD_OUT:]
    print(f"{(network(images).argmax(1) == labels).sum()} of {HELD_OUT} held-out images are labelled right")
    shown = [labels.tolist().index(digit) for digit in range(10)]
    tosavk.export(network, images[shown], HERE / "model.tosa")
    np.save(HERE / "images.npy", images[shown].numpy())
    np.save(HERE / "probabilities.npy", network(images[shown]).numpy())


if __name__ == "__main__":
    main()
