"""The contract of an ID/OOD pair."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

from bench.core.plugin import Plugin


@dataclass(frozen=True)
class Images:
    """A split of a built-in source, or of the bundle `<source>_<split>.npz`; with `classes`, those labels alone."""

    source: str
    split: str
    _: KW_ONLY
    classes: Sequence[int] | None = None


class Pair(Plugin):
    """The image sets of one benchmark.

    `train` is divided 80/20 into training and validation. An OOD set is cut to the size of its ID counterpart.
    """

    train: ClassVar[Images]
    test: ClassVar[Images]
    test_ood: ClassVar[Mapping[str, Images]] = {}
    """The OOD test sets by name; each is reported on its own."""
    val_ood: ClassVar[Images | None] = None
    """Chooses the epoch under the selection `paper`. Without it there is only `id-only`."""
    train_ood: ClassVar[Images | None] = None
    """The "available" OOD images of rows such as `ae-dnn-av`."""
    settings: ClassVar[Mapping[str, object]] = {}
    """This pair's values for keys of `--set`. A grid overrides them."""
    tuning: ClassVar[str] = "the pair's"
    """How those values were found, for the report's table of what each row saw."""
    note: ClassVar[str] = ""
    """A sentence that reports repeat beside this pair's results."""
