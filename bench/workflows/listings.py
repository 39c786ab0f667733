"""What a run folder keeps of the data: the place of each of the user's samples, and a few samples."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np

from bench.common.files import atomic_file
from bench.common.spreadsheet import write_lines
from bench.common.words import one_line
from bench.core.roles import Role
from bench.data.own.pair import OwnPair
from bench.data.pairs import PairData
from bench.data.previews import Preview, of_pictures
from bench.results.results import Results
from bench.store.arrays import PICTURES, of_validation
from bench.store.folder import Store


def write_listings(own: OwnPair, store: Store) -> None:
    def write(folder: str, lines: Iterable[Mapping[str, object]]) -> None:
        with atomic_file(store.listing(folder, own.data.info)) as draft, draft.open("w", encoding="utf-8") as stream:
            write_lines(lines, stream)

    write("files", own.lines())
    if (source := own.reader.tensors_file) and store.encoder_file(own.data.info.kind.tensors) is None:
        store.save_encoder(own.data.info.kind.tensors, source)
    if clusters := own.near_copies():
        members = ((number, *each) for number, cluster in enumerate(clusters, start=1) for each in cluster)
        write("near-copies", ({"file": own.parts[role].name(at), "set": role, "group": n} for n, role, at in members))


def write_previews(results: Results, data: PairData, own: OwnPair | None, store: Store) -> None:
    def read(role: Role, places: np.ndarray) -> Iterable[Preview]:
        if data.info.kind.has_pixels:
            return of_pictures(data.sets[role].samples(), places, data.info.kind.preview)
        return own.reader.previews(replace(own.parts[role], rows=own.parts[role].rows[places])) if own else ()

    keep_previews(results, data.info.key, store, read)


def keep_previews(
    results: Results, data_key: str, store: Store, read: Callable[[Role, np.ndarray], Iterable[Preview]]
) -> None:
    """Those of the test samples that a report shows, so that it needs no data."""
    for comparison in (each for each in results.comparisons if each.data.key == data_key and each.stored_rows):
        stored, previews = store.previews(data_key), {}
        for role, places in comparison.examples.places.items():
            # The data's key covers the pixels, but not a table's IDs, or whether they may still be shown.
            known = {at: each for at, each in stored.get(role, {}).items() if "picture" in each}
            if len(missing := np.array([at for at in places if str(at) not in known], int)):
                known |= dict(zip(map(str, missing), read(role, missing), strict=False))
            if shown := {at: known[at] for at in map(str, places) if known.get(at)}:
                previews[str(role)] = shown
        if previews != stored:
            store.save_previews(data_key, previews)


def write_samples(data: PairData, own: OwnPair | None, store: Store) -> None:
    """Validation samples for an export to check itself on, and for the report pairs of near-copies and test texts."""
    kept = of_validation(data.sets[Role.VAL])
    if own and (clusters := own.near_copies()):
        shown = (clusters[each] for each in np.unique(np.linspace(0, len(clusters) - 1, PICTURES).astype(int)))
        pairs = (np.array([data.sets[role].samples()[at] for role, at in each[:2]]) for each in shown)
        if pictures := [each for each in map(data.info.kind.preview, pairs) if each is not None]:
            kept["near-copies"] = np.array(pictures)
    for role, part in own.parts.items() if own else ():
        if own and role.stage == Role.TEST and (texts := own.reader.texts(part)):
            kept[f"texts/{role}"] = np.frombuffer("\n".join(map(one_line, texts)).encode(), np.uint8)
    store.save_samples(data.info.key, kept)
