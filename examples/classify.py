"""Trains a classifier on Fashion-MNIST: python classify.py [FOLDER of the four IDX files]"""

import gzip
import sys
from pathlib import Path

import numpy as np

import tarry
from tarry import nn

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "/usr/share/datasets/fashion-mnist")


def read(name: str, header: int) -> tarry.Tensor:
    if not (folder / name).exists():
        sys.exit(f"{folder / name} is missing: install Debian's dataset-fashion-mnist, or give its folder")
    return tarry.tensor(np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=header))


def load(part: str) -> tuple[tarry.Tensor, tarry.Tensor]:
    return read(f"{part}-images-idx3-ubyte.gz", 16).view(-1, 784), read(f"{part}-labels-idx1-ubyte.gz", 8).long()


(images, labels), (test_images, test_labels) = load("train"), load("t10k")
model = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
optimizer = tarry.optim.Adam(model.parameters(), lr=1e-3)


@tarry.compile  # traced once for each size of batch, and then replayed as one plan
def step(batch: tarry.Tensor) -> tarry.Tensor:
    loss = nn.functional.cross_entropy(model(images[batch] / 255), labels[batch])
    loss.backward()
    optimizer.step(zero_grad=True)
    return loss


for epoch in range(1, 6):
    loss = tarry.stack([step(batch) for batch in tarry.randperm(len(images)).split(128)]).mean()
    with tarry.no_grad():
        accuracy = (model(test_images / 255).argmax(1) == test_labels).float().mean()
    print(f"epoch {epoch}: loss {loss:.4f}, test accuracy {accuracy:.4f}")
