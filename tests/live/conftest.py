from types import SimpleNamespace

import pytest
import torch
from sklearn.datasets import load_digits
from torch import nn


@pytest.fixture(scope="session")
def digits():
    """A small convolutional network on the normalised digits 0 to 5, with the others as OOD. Copy it to change it."""
    data = load_digits()
    x, y = (torch.tensor(data.images, dtype=torch.float32)[:, None] / 16 - 0.3) / 0.4, torch.tensor(data.target)
    order = torch.randperm(len(x), generator=torch.Generator().manual_seed(0))
    x, y = x[order], y[order]
    train, val, test = zip(x[y < 6].split([400, 390, 293]), y[y < 6].split([400, 390, 293]), strict=True)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        stages = [nn.Conv2d(1, 8, 3, 1, 1), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, 3, 2, 1), nn.ReLU()]
        model = nn.Sequential(*stages, nn.Flatten(), nn.Linear(128, 24), nn.ReLU(), nn.Dropout(0.2), nn.Linear(24, 6))
        optimizer = torch.optim.Adam(model.parameters(), 1e-2)
        for _ in range(40):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(train[0]), train[1]).backward()
            optimizer.step()
    sets = {"train": train, "val": val, "test": test, "ood": {"low": x[(y == 6) | (y == 7)], "nine": x[y == 9]}}
    return SimpleNamespace(model=model.eval(), sets=sets, eights=x[y == 8], **sets)
