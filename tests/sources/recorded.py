"""The numbers that other people's code gave, and the checks that must give them again with ours.

`records/<method>.json` lists the sources that were run beside a method, as the fields of `Source`. A method without any
has `"why_none"`. A check in `checks/` makes the same inputs from a seed, and returns our values under the same names.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path

RECORDS = Path(__file__).with_name("records")
KINDS = {"authors": "Authors", "standard": "Another implementation"}
CHECKS = {}


@dataclass(frozen=True)
class Source:
    repository: str
    commit: str
    """Or the version of a released package."""
    kind: str
    values: dict
    """Nested lists by name, such as "loss" or "score". The page of methods prints each name up to a colon."""
    tolerance: float = 1e-4
    settings: dict = field(default_factory=dict)
    """The parameters that make ours this source's algorithm, where the defaults do not. The check is given them."""


def record_of(method):
    stored = json.loads((RECORDS / f"{method}.json").read_text(encoding="utf-8"))
    return [Source(**each) for each in stored.get("sources", [])], stored.get("why_none", "")


def against(method, *repositories):
    """Registers a function from a source's `settings`, as keywords, to our values."""

    def register(check):
        CHECKS.update({(method, repository): check for repository in repositories})
        return check

    return register
