"""`manifest.json` and `searches.json` of the earlier formats."""

from collections.abc import Mapping, Sequence
from typing import Any

from bench.core.families import RowFamily
from bench.legacy.plugins import marked

PAPER_PAIRS = ("svhn-cifar10", "mnist-notmnist", "cifar5", "digits")
"""Pairs did not declare `of_paper`."""


def upgraded_manifest(stored: dict[str, Any]) -> dict[str, Any]:
    if stored["format"] > 3:
        return stored
    runs = [run | {"family": family_of(run["params"], run.get("ood", ()))} for run in stored["runs"]]
    if stored["format"] < 3:
        runs = [run | {"model": marked(run["model"])} for run in runs]
    return {"runs": runs, "data": {key: _data(each) for key, each in stored["data"].items()}}


def upgraded_search(stored: dict[str, Any]) -> dict[str, Any]:
    return stored | {"trials": [{"objective_value": each.get("merit"), **each} for each in stored["trials"]]}


def family_of(params: Mapping[str, Any], ood: Sequence[str]) -> RowFamily:
    """Runs did not store it, and were told apart by the names of their parameters."""
    return RowFamily.of(
        uses_ood=bool(ood), has_passes=bool({"members", "passes"} & set(params)), is_derived="of" in params
    )


def _data(info: dict[str, Any]) -> dict[str, Any]:
    images = {"kind": "images", "size": info["shape"][1], "white_level": info.get("white_level")}
    kind = {"kind": "vectors", **info["vectors"]} if info.get("vectors") else images | (info.get("resize") or {})
    sets = {role: _set(each) for role, each in info["sets"].items()}
    return info | {"kind": kind, "sets": sets, "of_paper": info["pair"] in PAPER_PAIRS and not info.get("is_own")}


def _set(info: dict[str, Any]) -> dict[str, Any]:
    origin = info["origin"]
    return info | {
        "is_openood_list": origin.startswith("OpenOOD's list"),
        "is_corrupted_by_us": origin == "Corruptions",
    }
