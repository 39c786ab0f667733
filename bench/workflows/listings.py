"""The tables in a run folder that say what became of each of the user's samples."""

from bench.common.files import atomic_file, file_name
from bench.common.spreadsheet import write_lines
from bench.data.own.pair import OwnPair
from bench.store.folder import Store


def write_listings(own: OwnPair, store: Store) -> None:
    info = own.data.info
    path = store.path(f"files/{file_name(info.pair)}-{info.key[:6]}.csv")
    with atomic_file(path) as draft, draft.open("w", encoding="utf-8") as stream:
        write_lines(own.lines(), stream)
