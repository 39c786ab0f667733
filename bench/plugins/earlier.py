"""The shipped methods whose code has changed since a release. The models that it stored still load."""

import importlib
from typing import Any

# Each method's code in formats 1 and 2, where that is not today's.
EARLIER_CODES = {
    "aps": ["181f43fd99847583"],
    "ash": ["5290f2eda0e476ef"],
    "batch-ensemble": ["0985b6ae94b4063c"],
    "ddu": ["e69fc034da178348"],
    "dice": ["0968c1be8ce91583"],
    "dirichlet-calibration": ["1eb2d29c9351f16b"],
    "duq": ["84af768180d7ffc5"],
    "energy-bounded": ["678d833b06e0a755"],
    "fdbd": ["ae71707999951350"],
    "focal": ["6656af67546611ee"],
    "gram": ["abac31801eabc06c"],
    "histogram-binning": ["dbec70fac63f5ba2"],
    "isotonic": ["bb70763f6191ecbd"],
    "knn": ["a1f6cf20a4f25514"],
    "laplace": ["e1e2bb9c95f16357", "f2e54e64fcbb2852"],
    "mahalanobis": ["5a1593c27009481d", "dd7da7a2a9802d05"],
    "mahalanobis-layers": ["b228db10e2d16841"],
    "mahalanobis-unit": ["f3248f0dcc41a5bd"],
    "mixup": ["84698d8a4c79cf1f"],
    "nci": ["585cc499e030004c"],
    "neco": ["34b288e382c9363a"],
    "nnguide": ["40c4357ac34366a8"],
    "odin": ["3a7eb724c1a9b430", "a12e58e8789de881"],
    "openmax": ["978129dc43c8457c"],
    "posterior-network": ["ec29012b684018f3"],
    "rankfeat": ["880af384498f4fa4"],
    "raps": ["bd26f5e49b56a6a4"],
    "react": ["ac93c96b4f1f2308", "c0aa092aa4e8b041"],
    "regmixup": ["d89f8f776432aeb0"],
    "residual": ["2f26d913e67c1ad8"],
    "rmds": ["49ab2898c5033e62"],
    "scale": ["f5446316955b14fc"],
    "sngp": ["25730fca5320298f"],
    "swag": ["4b5b553c8d6d7295"],
    "temperature-scaling": ["ce739227db099670", "be670ded814a6f2a"],
    "tta": ["fe840bb6cef76882"],
    "vbll": ["3b21d729c6334620"],
    "vim": ["d698ebf20746356a", "ce3e8ae8b3b9876c"],
    "vra": ["b86d3622b395e2e8"],
}


def as_stored(plugin: Any, code: str) -> Any:
    """The class that predicts as `plugin` did when it had this code."""
    if code not in EARLIER_CODES.get(plugin.name, ()):
        return plugin
    return getattr(importlib.import_module("bench.methods._earlier"), plugin.__name__, plugin)
