"""Puts a new export in its place, and loses nothing of an earlier one."""

import filecmp
import itertools
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.common.errors import BenchError
from bench.shipping import package

# A folder is a model once it has the last of these.
_FILES = (package.WEIGHTS, package.GRAPH, package.CARD, package.INFO)


def check_free(target: Path) -> None:
    if target.exists() and not package.is_package(target) and (target.is_file() or any(target.iterdir())):
        raise BenchError(f"{target} exists and is not an exported model, so it is left alone. Choose another --out.")


@contextmanager
def drafted(target: Path) -> Iterator[Path]:
    (beside := target.resolve().parent).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=beside, prefix=".export-") as temporary:
        yield Path(temporary)


def move_in(draft: Path, target: Path) -> Path | None:
    """Returns the folder that an earlier export's files went to, if any differ. The user's own files stay."""
    target.mkdir(exist_ok=True)
    old, earlier = [name for name in _FILES if (target / name).exists()], None
    if filecmp.cmpfiles(target, draft, old, shallow=False)[0] != old:
        names = (f"{target.resolve().name}-earlier-{number}" for number in itertools.count(1))
        earlier = next(each for name in names if not (each := draft.with_name(name)).exists())
        earlier.mkdir()
        for name in old:
            (target / name).replace(earlier / name)
    for name in (name for name in _FILES if (draft / name).exists()):
        (draft / name).replace(target / name)
    return earlier
