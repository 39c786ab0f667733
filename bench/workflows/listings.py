"""What a run folder keeps of the data: the place of each of the user's samples, and a few samples."""

from collections.abc import Iterable, Mapping

import numpy as np

from bench.common.files import atomic_file
from bench.common.spreadsheet import write_lines
from bench.common.words import one_line
from bench.core.roles import Role
from bench.data.own.pair import OwnPair
from bench.data.pairs import PairData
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
