"""DNA sequences of one length, as a kind of input that the engine has never seen. A line is `ACGT…` or `class ACGT…`.

A set stores a byte for each base, and a network takes their one-hot codes.
"""

import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.common.files import expanded
from bench.data.kinds import InputKind, Sample
from bench.data.own.listing import Listing, Reader
from bench.data.sets import array_digest

BASES = "ACGT"


def lines_of(path):
    """Each one's class, which may be empty, and its sequence."""
    return [line.rpartition(" ")[::2] for line in path.read_text().splitlines()]


def codes_of(sequence):
    return np.array([BASES.index(base) for base in sequence], np.int8)


@dataclass(frozen=True)
class Sequences(InputKind):
    length: int = 0

    name, noun = "DNA", "sequence"
    option = "sequences"
    help = "A text file with a class and a DNA sequence on each line."
    about_outliers = "Procedural outliers are uniformly random sequences."

    @classmethod
    def reader(cls, own, resize, cache):
        return SequenceReader(own.path)

    @staticmethod
    def batch(stored):
        from torch.nn.functional import one_hot

        return one_hot(stored.long(), len(BASES)).float().flatten(1)[:, :, None, None]

    @staticmethod
    def examples(shape):
        return np.random.RandomState(0).randint(len(BASES), size=(4, 1, 1, shape[0] // len(BASES)), dtype=np.int8)

    @staticmethod
    def outliers(train, count, seed):
        yield np.random.RandomState(seed % 2**32).randint(len(BASES), size=(count, *train.shape[1:]), dtype=np.int8)

    @staticmethod
    def preview(stored):
        return np.repeat(85 * stored.astype(np.uint8), stored.shape[3], 1).swapaxes(2, 3)

    def describe(self, shape):
        return f"sequences of {self.length} bases"

    def read_new(self, given, shape, warn):
        for path in map(expanded, given if isinstance(given, list) else [given]):
            yield from (Sample(sequence, codes_of(sequence)[None, None]) for _, sequence in lines_of(path))


class SequenceFile:
    """A `Source`."""

    def __init__(self, path):
        self.path, lines = path, lines_of(path)
        self.classes = np.array([name for name, _ in lines])
        self.codes = np.stack([codes_of(sequence) for _, sequence in lines])
        self.contents = np.array([zlib.crc32(each) for each in self.codes], "<u8")
        self.folder = Path(array_digest(self.codes))

    def name(self, row):
        return f"{self.path}:{row + 1}"

    def parts(self, rows):
        yield self.codes[rows]

    def to_set(self, cache, rows, labels, shape, groups):
        codes = self.codes[rows]
        # What names the cached copy, the rows, their labels, a row's C×H×W as it is stored, and its type.
        return cache.set_of(array_digest(codes), codes, labels, (codes.shape[1], 1, 1), "|i1", groups=groups)


class SequenceReader(Reader):
    def __init__(self, path):
        self.labelled = self.unlabelled(self.checked(path, "--sequences"))

    def unlabelled(self, path):
        file = SequenceFile(path)
        return Listing(file, np.argsort(file.contents), file.classes, np.full(len(file.classes), "train"))

    def fit(self, train):
        length = train.listing.source.codes.shape[1]
        # The C×H×W of one sample of `batch`.
        return Sequences(length), (len(BASES) * length, 1, 1)
