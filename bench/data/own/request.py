"""What the options say about the user's own data."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.common.files import plain_name


@dataclass(frozen=True)
class OwnData:
    path: Path
    """A file or a folder. The other paths are of the same kind."""
    ood: Sequence[Path] = ()
    hold_out: Sequence[str] = ()
    val_ood: Path | None = None
    train_ood: Path | None = None
    shifted: Sequence[Path] = ()
    labels: Path | None = None
    noun: str = "image"
    """What its kind of input calls a sample."""

    @property
    def name(self) -> str:
        path = self.path.resolve()
        return plain_name(path if path.is_dir() else Path(path.stem)) or "images"
