"""The two-class problems in the plane of the synthetic study. Every draw is fixed, so all seeds see the same points."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import entr, expit

from bench.core.roles import Role
from bench.data.kinds import InputKind
from bench.data.pairs import PairData
from bench.data.sets import SetCache, from_arrays

PLANE = Role.ood_test("plane")
PLANE_SIDE, PLANE_REACH = 101, 4.0
TEST_POINTS, OOD_POINTS = 2000, 5000
BANDWIDTH, DENSITY_LIMIT = 0.1, 1e-5


@dataclass(frozen=True, eq=False)
class Problem:
    """Standardised points. The labels alternate, so that any even prefix is balanced."""

    name: str
    train: np.ndarray
    test: np.ndarray
    proposal_variance: float
    true_entropy: np.ndarray | None = None
    """The entropy of the true posterior at each test point, in bits."""

    def data(self, cache: SetCache, *, with_plane: bool = False) -> PairData:
        points: Mapping[Role, np.ndarray] = {
            Role.TRAIN: self.train,
            Role.TEST: self.test,
            Role.TRAIN_OOD: proposals(self.train, self.proposal_variance),
            **({PLANE: plane()} if with_plane else {}),
        }
        sets = {}
        for role, each in points.items():
            labels = np.full(len(each), -1) if role.is_ood else labels_of(each)
            sets[role] = from_arrays(cache, each.astype(np.float32).reshape(-1, 1, 1, 2), labels, InputKind.name)
        return PairData.of(self.name, InputKind(), (2, 1, 1), 2, sets)


def labels_of(points: np.ndarray) -> np.ndarray:
    return np.arange(len(points)) % 2


def circles() -> Problem:
    """A ring of radius 1 around one of nearly none, with noise 0.2."""
    random = np.random.RandomState(0)
    angles = random.uniform(0, 2 * np.pi, 400 + TEST_POINTS)
    radii = np.where(labels_of(angles), 0.01, 1)[:, None]
    points = radii * np.column_stack([np.cos(angles), np.sin(angles)]) + 0.2 * random.randn(len(angles), 2)
    points = _standardised(points, 400)
    return Problem("circles", points[:400], points[400:], 3)


def gaussians(offset: float, count: int = 200, pool: int = 200, proposal_variance: float = 3) -> Problem:
    """Unit Gaussians at ±(offset, offset): the first `count` of a standardised pool."""
    noise = np.random.RandomState(0).randn(pool + TEST_POINTS, 2)
    raw = noise + offset * (2 * labels_of(noise)[:, None] - 1)
    posterior = expit(2 * offset * raw[pool:].sum(1))
    points, entropy = _standardised(raw, pool), (entr(posterior) + entr(1 - posterior)) / np.log(2)
    return Problem(f"{count} points at ±{offset:g}", points[:count], points[pool:], proposal_variance, entropy)


def proposals(train: np.ndarray, variance: float) -> np.ndarray:
    """Draws from N(0, variance · I), kept where a kernel density estimate of the training set is below the limit."""
    from sklearn.neighbors import KernelDensity

    random, density = np.random.RandomState(1), KernelDensity(bandwidth=BANDWIDTH).fit(train)
    kept = np.empty((0, 2))
    while len(kept) < OOD_POINTS:
        drawn = random.randn(OOD_POINTS, 2) * variance**0.5
        kept = np.concatenate([kept, drawn[density.score_samples(drawn) < np.log(DENSITY_LIMIT)]])
    return kept[:OOD_POINTS]


def plane() -> np.ndarray:
    """A square lattice, row by row from the bottom."""
    steps = np.linspace(-PLANE_REACH, PLANE_REACH, PLANE_SIDE)
    return np.column_stack([each.ravel() for each in np.meshgrid(steps, steps)])


def _standardised(points: np.ndarray, known: int) -> np.ndarray:
    return (points - points[:known].mean(0)) / points[:known].std(0)
