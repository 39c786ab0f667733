"""Finds, and removes, what no current row of a run folder uses."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console
from rich.filesize import decimal

from bench.common.checksums import read_checked
from bench.common.console import say
from bench.common.files import as_typed
from bench.common.hashing import digest
from bench.common.words import counted
from bench.store.folder import Store
from bench.store.manifest import Manifest

_RESULTS = ("fits", "evaluations", "gans", "banks", "pretrained", "features", "parts", "copies")


def clean(out: Path, console: Console, *, remove: bool) -> None:
    store = Store(out)
    manifest = Manifest.read(store)
    with store.held():
        sizes = {path: _size(path) for path in unused(store, manifest)}
        for path, size in sizes.items():
            say(console, f"{decimal(size):>10}  {path.relative_to(out).as_posix()}")
            if remove:
                store.discard(path.relative_to(out).as_posix())
        shutil.rmtree(store.scratch, ignore_errors=True)
    total = f"{counted(len(sizes), 'item')}, {decimal(sum(sizes.values()))}"
    if not sizes:
        say(console, "The current rows use everything that is stored.")
    elif remove:
        say(console, f"Removed {total}.")
    else:
        say(
            console,
            f"No current row uses the above ({total}): results of older code, and those of searches and studies, which "
            f"would be trained again if asked for. To remove them: bench clean {as_typed(out)} --yes",
        )


def unused(store: Store, manifest: Manifest) -> Iterator[Path]:
    runs = [run for run in manifest.runs if not run.outdated]
    used = {model.fit for run in runs for model in run.model.lineage()}
    used |= {
        address
        for run in runs
        for sets in (*run.evaluations.values(), *run.second_fit.values())
        for address in sets.values()
    }
    used |= {address for run in runs for address in run.generators}
    jobs = {key for run in runs for key in run.jobs}
    for kind in _RESULTS:
        for file in sorted(store.root.glob(f"{kind}/*/record.json")):
            is_part = kind == "parts"
            address = f"features/{file.parent.name.partition('-')[0]}" if is_part else f"{kind}/{file.parent.name}"
            owner = (read_checked(file) or {}).get("spec", {}).get("fit") if address.startswith("features") else None
            # A job's key is the digest of its outputs.
            if (not {address, owner} & used and digest([address]) not in jobs) or (is_part and store.has(address)):
                yield file.parent
    resumable = {store.path(store.checkpoint_address(address)) for address in used}
    yield from sorted(
        set(store.root.glob("checkpoints/fits-*")).union(store.root.glob("checkpoints/gans-*")) - resumable
    )
    yield from sorted(store.root.glob("damaged/*-" + "[0-9]" * 19))


def _size(path: Path) -> int:
    return sum(each.stat().st_size for each in [path, *path.rglob("*")] if each.is_file())
