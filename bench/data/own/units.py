"""Which of the user's samples must stay together: those of one group, and near-copies. No label has a part in it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bench.data.own import near_copies
from bench.data.own.listing import Listing, Reader
from bench.data.own.neighbours import components
from bench.data.sets import SetCache, array_digest
from bench.proportions import turns

_ANNOUNCE_FROM = 20_000


def with_units(
    listings: Sequence[Listing], reader: Reader[object], cache: SetCache, *, searches: bool = True
) -> list[Listing]:
    """The listings with their `copies` and `units`. They are searched as one, or not at all."""
    if not listings:
        return []
    ids = _sample_ids(np.concatenate([each.source.contents[each.rows] for each in listings]))
    copies = _least(ids, _clusters(listings, reader, cache)) if searches else ids
    ends, made = np.cumsum([len(each.rows) for each in listings])[:-1], []
    for listing, own_ids, own_copies in zip(listings, np.split(ids, ends), np.split(copies, ends), strict=True):
        given = 0 if listing.groups is None else listing.groups[listing.rows]
        by_row = np.zeros((2, len(listing.names)), "<u8")
        # The least of many hashes is small, so without scrambling the large units would be drawn first.
        by_row[:, listing.rows] = own_copies, _scrambled(joined(np.where(given, given, own_ids), own_copies))
        made.append(replace(listing, copies=by_row[0], units=by_row[1]))
    return made


def _clusters(listings: Sequence[Listing], reader: Reader[object], cache: SetCache) -> np.ndarray:
    classes = len(reader.labelled.classes)

    def search(_: Path) -> dict[str, Any]:
        if (count := sum(len(each.rows) for each in listings)) >= _ANNOUNCE_FROM:
            cache.say(f"Looking for near-copies among {count:,} samples, once …")
        parts = (part for each in listings for part in each.source.parts(each.rows))
        return {"clusters": reader.near_copies(parts, classes)}

    read = [[each.source.folder.name, array_digest(each.rows.astype("<i8"))] for each in listings]
    return cache.folder(["near-copies", near_copies.REVISION, classes, read], search)[1]["clusters"]


def _sample_ids(contents: np.ndarray) -> np.ndarray:
    """A hash for each sample. Equal samples get unrelated ones, by their turn and by how many they are."""
    _, same, counts = np.unique(contents, return_inverse=True, return_counts=True)
    return _scrambled(contents ^ _scrambled(((counts[same] << 32) + turns(contents)).astype("<u8")))


def joined(groups: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Joins each group that mostly consists of copies of outsiders with those outsiders.

    A few shared samples, such as blank images, must not chain all groups into one.
    """
    (_, group), (_, cluster) = (np.unique(each, return_inverse=True) for each in (groups, copies))
    is_shared = (np.bincount(cluster, groups != _least(groups, cluster)) > 0)[cluster]
    links = is_shared & (2 * np.bincount(group, is_shared) >= np.bincount(group))[group]
    parts = components(2 * len(group), [(group[links], len(group) + cluster[links])])
    return _least(groups, parts[group])


def _least(values: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """For each value, the least in its part."""
    least = np.full(parts.max() + 1, values.max())
    np.minimum.at(least, parts, values)
    return least[parts]


def _scrambled(values: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64 (Steele et al., 2014), which maps no two values to one."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values
