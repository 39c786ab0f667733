"""Names and seeds by hashing."""

import hashlib
import json


def digest(*parts: object) -> str:
    """Sixteen hex digits that depend only on the JSON value of `parts`."""
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def short_hash(content: bytes) -> bytes:
    """Eight bytes, so that an array of uint64 holds one for each sample."""
    return hashlib.sha256(content).digest()[:8]


def derive_seed(seed: int, member: int, *purpose: object) -> int:
    """A seed for one purpose. It never depends on a key, so editing a method does not change its random draws."""
    return int(digest(seed, member, *purpose), 16) >> 1
