"""What a method has said about a whole set of samples."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Predictions:
    """float64 arrays for one set. The labels of OOD samples are −1, and a value that a method lacks is None."""

    labels: np.ndarray
    probs: np.ndarray
    score: np.ndarray
    aleatoric: np.ndarray | None = None
    epistemic: np.ndarray | None = None
    sets: np.ndarray | None = None
    """N×K, bool."""
    votes: np.ndarray | None = None
    """N×K: how many people gave each class, where the set has that."""
    groups: np.ndarray | None = None
    """A number that the samples of one group share, where the data has groups."""
    out_of_range: np.ndarray | None = None
    """bool: the vectors with a feature far outside its training range, where there are any."""
    ids: np.ndarray | None = None
    """Each sample's file or ID, or else its position in its set."""
