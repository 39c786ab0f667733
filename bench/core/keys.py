"""Names for results, and seeds, both by hashing."""

import hashlib
import json

# Raise this whenever a change to the engine alters results: every stored fit is then made again.
ENGINE_REVISION = 1


def digest(*parts: object) -> str:
    """Sixteen hex digits that depend only on the JSON value of `parts`."""
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def result_key(*parts: object) -> str:
    return digest(ENGINE_REVISION, *parts)


def derive_seed(seed: int, member: int, *purpose: object) -> int:
    """A seed for one purpose. It never depends on a key, so editing a method does not change its random draws."""
    return int(digest(seed, member, *purpose), 16) >> 1
