"""`model.json` and the tensors of the earlier formats' exports."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from bench.legacy.plugins import marked

T = TypeVar("T")
_NAMES = {"doubt": "one_minus_max", "strangeness": "ood_score"}
# Formats 1 and 2 record a bound only in the card, and by comparing 1 − max p.
_BOUND_IN_CARD = b"With 95% confidence"
_VOID = "its bound on the errors was made by an earlier release, and may be false. Run and export again."


def upgraded_model(stored: dict[str, Any], card: Path) -> dict[str, Any]:
    if stored["format"] > 3:
        return stored
    steps, thresholds = stored["preprocessing"], _thresholds(stored["thresholds"])
    kind = {"kind": "vectors"} if "columns" in steps else {"kind": "images", "white_level": stored.get("white_level")}
    stored = stored | {"preprocessing": steps | kind, "thresholds": thresholds}
    if stored["format"] == 3:
        bound = stored["bound"]
        return stored | {"bound": bound and bound | {"thresholds": _thresholds(bound["thresholds"])}}
    is_in_card = not card.is_file() or _BOUND_IN_CARD in card.read_bytes()
    is_bounded = is_in_card and thresholds["ambiguous_by"] == "one_minus_max"
    return stored | {"model": marked(stored["model"]), "void_bound": _VOID if is_bounded else ""}


def upgraded_validation(tensors: Mapping[str, T]) -> dict[str, T]:
    return {_NAMES.get(name, name): each for name, each in tensors.items()}


def _thresholds(stored: dict[str, Any]) -> dict[str, Any]:
    return stored | {"ambiguous_by": _NAMES.get(stored["ambiguous_by"], stored["ambiguous_by"])}
