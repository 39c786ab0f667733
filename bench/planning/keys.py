"""The address of each stored result: a hash of all that decides it, and of nothing else."""

from bench.common.hashing import digest
from bench.plugins.code import engine_digest
from bench.store.folder import Address
from bench.training.spec import ModelSpec


def address(folder: str, *deciding: object) -> Address:
    return f"{folder}/{digest(engine_digest(), *deciding)}"


def code_of(model: ModelSpec) -> str:
    """One hash for the engine's code, and that of the model's and its ancestors' methods and networks."""
    return digest(engine_digest(), sorted({code for each in model.lineage() for code in (each.code, each.definition)}))
