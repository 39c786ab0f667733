"""The contract of an ID/OOD pair."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from bench.core.plugin import Plugin

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Images:
    """A split of a built-in source, or of the bundle `<source>_<split>.npz`; with `classes`, those labels alone."""

    source: str
    split: str
    _: KW_ONLY
    classes: Sequence[int] | None = None
    image_list: str = ""
    """One of OpenOOD's lists, such as `cifar10/test_tin`. It is read instead where the data folder has it."""


class Pair(Plugin):
    """The image sets of one benchmark.

    By default `train` is divided 80/20 into training and validation, and an OOD set is cut to the ID set's size.
    """

    kind: ClassVar[str] = "images"
    """The name of its kind of input."""
    train: ClassVar[Images]
    test: ClassVar[Images]
    val: ClassVar[Images | None] = None
    """With it, all of `train` is trained on."""
    calibration: ClassVar[Images | None] = None
    """Further ID images, independent of each other and of the rest, that back the bound of `export --max-error`."""
    test_ood: ClassVar[Mapping[str, Images]] = {}
    """The OOD test sets by name; each is reported on its own."""
    groups: ClassVar[Mapping[str, Sequence[str]]] = {}
    """The unweighted mean of each group of OOD test sets is reported under the group's name."""
    shifted: ClassVar[Mapping[str, Images]] = {}
    """Labelled test sets of the same classes, by name. One such as `fog-3` is a kind and a severity."""
    shifted_from: ClassVar[Images | None] = None
    """The images that every shifted set was made from, row by row. Copies of validation images are then left out."""
    keeps_copies: ClassVar[bool] = False
    """For a published protocol: a set keeps the images that a training or validation set has too."""
    whole_ood: ClassVar[bool] = False
    image_size: ClassVar[int] = 32
    crop: ClassVar[float | None] = None
    """As in `Network`, whose own values win."""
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
    of_paper: ClassVar[bool] = False
    """Whether it is one of AE-DNN's pairs, or our toy for them, where the paper's recipe is the yardstick."""


class TextPair(Pair):
    """A benchmark of texts. Its `tables` are divided and checked as a user's own are."""

    kind = "texts"
    _required = ("tables",)
    files: ClassVar[Mapping[str, tuple[str, str]]] = {}
    """The URL and the MD5 of each file, by its name in the pair's folder of the data folder."""

    def tables(self, files: Mapping[str, Path]) -> Mapping[str, "pd.DataFrame"]:
        """Each has the column `text`. `train`, and any `val` and `test`, also have `label`.

        `val-ood` chooses the recommended row, and each other table is an OOD test set of its name.
        """
        raise NotImplementedError
