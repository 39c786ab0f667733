"""A pair of texts is made into the files that a user would give, and is then read as their own data is."""

from collections.abc import Mapping
from pathlib import Path

from bench.common.checksums import file_hash
from bench.common.errors import BenchError
from bench.common.files import atomic_file, locked
from bench.core.pair import TextPair
from bench.data.download import download
from bench.data.folder import DataFolder
from bench.data.own.listing import OwnData

_ID_SPLITS = ("train", "val", "test")


def absent_files(pair: type[TextPair], folder: DataFolder) -> list[str]:
    return [f"{pair.name} ({name})" for name, path in _places(pair, folder).items() if not path.is_file()]


def as_own_data(pair: type[TextPair], folder: DataFolder) -> OwnData:
    """Downloads whatever is missing."""
    import pandas as pd

    home, places = folder.writable / pair.name / "tables", _places(pair, folder)
    with locked(folder.writable, wait=folder.say):
        for name, (url, md5) in pair.files.items():
            if not places[name].is_file():
                folder.say(f"{pair.name}: downloading {name} to {places[name].parent}")
                download([url], places[name], md5)
            elif file_hash(places[name], "md5") != md5:
                raise BenchError(f"{places[name]} is not the published file. Remove it to have it downloaded.")
        tables = dict(pair().tables(places))
        labelled = pd.concat([tables.pop(split).assign(split=split) for split in _ID_SPLITS if split in tables])
        # A set is named after its file, so those have no suffix.
        paths = {pair.name: home / f"{pair.name}.csv"} | {name: home / name for name in tables}
        for name, table in {pair.name: labelled, **tables}.items():
            content = table.to_csv(index=False, lineterminator="\n").encode()
            # An untouched file keeps its cached copy.
            if not paths[name].is_file() or paths[name].read_bytes() != content:
                with atomic_file(paths[name]) as draft:
                    draft.write_bytes(content)
    path, val_ood = paths.pop(pair.name), paths.pop("val-ood", None)
    return OwnData(path, list(paths.values()), val_ood=val_ood, noun="text", keeps_copies=pair.keeps_copies)


def _places(pair: type[TextPair], folder: DataFolder) -> Mapping[str, Path]:
    homes = [each / pair.name for each in (folder.path, folder.writable)]
    return {name: next((home for home in homes if (home / name).is_file()), homes[1]) / name for name in pair.files}
