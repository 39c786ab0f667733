"""Whether a given network's own head serves for the data's classes, and which of its outputs is which class."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch

from bench.common.errors import BenchError
from bench.common.words import canonical, some
from bench.core.roles import Role
from bench.data.info import DataInfo
from bench.data.pairs import PairData
from bench.data.sets import SampleSet
from bench.nets.architectures import Architecture, Weights
from bench.training.batches import Batches
from bench.training.fast_pass import FastPass

_TRIED_SAMPLES = 128


@dataclass(frozen=True)
class Matching:
    outputs: Sequence[int]
    """The network's output for each class."""
    remark: str = ""


def has_head_for(architecture: Architecture, data: DataInfo) -> bool:
    """Whether its published head is one for these classes."""
    count = architecture.published_classes(data.shape[1])
    return count == data.classes or (count > 0 and len(_named(architecture, None, data)) == data.classes)


def further_classes(architecture: Architecture, file: Path | None, data: DataInfo) -> list[str]:
    """The names of the outputs that are none of the data's classes. The network can answer them all the same."""
    found = _named(architecture, file, data)
    if len(found) < data.classes:
        return []
    taken = set(found.values())
    return [name for output, name in enumerate(architecture.class_names(file)) if output not in taken]


def matching(architecture: Architecture, weights: Weights, data: PairData) -> Matching:
    info, file = data.info, weights.file
    names, found = architecture.class_names(file) if info.is_own else (), _named(architecture, file, info)
    count = architecture.given(info.shape[1], weights, keeps_head=True).classes
    if names and len(names) != count:
        raise BenchError(
            f"{file or architecture.name} has {count} outputs, and names for {len(names)}: {some(names)}. Correct the "
            "names in that file, or in the network's `class_names`."
        )
    if len(found) == info.classes:
        return Matching([found[name] for name in info.class_names])
    if names and sorted(info.class_names) == sorted(map(str, range(count))):
        return Matching(list(map(int, info.class_names)))
    # ImageNet's folders have WordNet's numbers, in the order of the outputs.
    if names and not all(name[0] == "n" and name[1:].isdigit() for name in info.class_names):
        lacking = [name for name in info.class_names if name not in found]
        raise BenchError(
            f"{file or architecture.name} has no output named {some(lacking)}: its classes are {some(names, 10)}. "
            "Rename your classes, treat those as OOD with --hold-out, or train a new head with --set new_head=true."
        )
    if count != info.classes:
        fix = "Name its outputs in the network's `class_names`, or train a new head with --set new_head=true."
        try:
            architecture.load(info.shape[1], file, info.classes, weights.key)
        except BenchError as error:
            raise BenchError(f"{error} {fix}") from None
        raise BenchError(f"{file} has outputs for {count} classes, and {info.pair} has {info.classes}. {fix}")
    if not info.is_own or (by_number := _by_number(info.class_names)) == list(range(count)):
        return Matching(range(count))
    return _better_order(architecture, weights, data.sets[Role.TRAIN], tuple(info.class_names), tuple(by_number))


def outputs_by_name(classes: Sequence[str], names: Sequence[str]) -> dict[str, int]:
    """The output of each class that has just one. A name such as "tabby, tabby cat" also goes by its parts."""
    exact, spelt, parts = (dict[str, set[int]]() for _ in range(3))
    for output, name in enumerate(names):
        exact.setdefault(name, set()).add(output)
        spelt.setdefault(canonical(name), set()).add(output)
        for part in name.split(","):
            parts.setdefault(canonical(part), set()).add(output)
    found = {name: exact.get(name) or spelt.get(canonical(name)) or parts.get(canonical(name), ()) for name in classes}
    single = {name: min(outputs) for name, outputs in found.items() if len(outputs) == 1}
    return {name: output for name, output in single.items() if list(single.values()).count(output) == 1}


def _named(architecture: Architecture, file: Path | None, data: DataInfo) -> dict[str, int]:
    return outputs_by_name(data.class_names, architecture.class_names(file) if data.is_own else ())


def _by_number(names: Sequence[str]) -> list[int]:
    """Each name's place when the numbers in them are compared as numbers, so that class2 comes before class10."""

    def key(name: str) -> list[object]:
        return [float(part) if place % 2 else part for place, part in enumerate(re.split(r"(^-?\d+\.?\d*|\d+)", name))]

    places = {name: place for place, name in enumerate(sorted(names, key=key))}
    return [places[name] for name in names]


@cache
def _better_order(
    architecture: Architecture, weights: Weights, train: SampleSet, names: tuple[str, ...], by_number: tuple[int, ...]
) -> Matching:
    """`ImageFolder` numbers 10 before 2, and most other code after it. The network's answers show which it had."""
    as_text, labels = np.arange(len(names)), train.labels()
    differing = np.flatnonzero(labels != np.array(by_number)[labels])
    rows = np.sort(np.random.RandomState(0).permutation(differing)[:_TRIED_SAMPLES])
    hits = [0, 0]
    if len(rows) and (weights.file or architecture.folder):
        images = Batches.of(train, torch.device("cpu")).subset(rows)
        with torch.random.fork_rng([]):
            body, head = architecture.load(train.samples().shape[1], weights.file, None, weights.key, keeps_head=True)
        assert head is not None
        features = FastPass(body.eval())
        answers = images.map(lambda x: head.eval()(features(x)).argmax(1)).numpy()
        hits = [int((answers == np.array(order)[labels[rows]]).sum()) for order in (as_text, by_number)]
    # Three standard deviations of a sign test. Without such a lead, numerals count as numbers and words as text.
    is_clear = abs(hits[0] - hits[1]) > 3 * sum(hits) ** 0.5
    numbered = hits[1] > hits[0] if is_clear else all(re.fullmatch(r"-?[\d.]+", name) for name in names)
    outputs = by_number if numbered else as_text.tolist()
    order = some([name for _, name in sorted(zip(outputs, names, strict=True))], 12)
    guess = f"The network's outputs have no names, and are taken to be {order}. If not, list them in its `class_names`."
    return Matching(outputs, "" if is_clear else guess)
