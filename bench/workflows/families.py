"""The shipped methods by family, with what each needs, costs and gives.

This is not in the methods' own files, since an edit to those would rename users' stored results.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from bench.planning.rows import Rows

OWN = "Your own"
_PASS, _SCORE, _PROBS, _BOTH = "one pass", "score", "probabilities, score", "probabilities, score, epistemic value"


@dataclass(frozen=True)
class Entry:
    family: str
    needs: str
    cost: str
    gives: str


# For each family: some of its methods, what they cost at their defaults, and what they give.
_TABLE: Mapping[str, list[tuple[str, str, str]]] = {
    "Softmax networks, by their loss or data": [
        ("ordinary label-smoothing focal logit-norm mixup dropout-off", _PASS, _PROBS),
        ("regmixup", f"{_PASS}; twice the training", _PROBS),
    ],
    "Dirichlet networks": [
        ("edl posterior-network", _PASS, _BOTH),
        ("ae-dnn pn", f"{_PASS}; twice the training", _BOTH),
    ],
    "Distance-aware networks": [("sngp ddu", _PASS, _BOTH), ("duq", f"{_PASS}; six times the training", _PROBS)],
    "Softmax networks that train on outliers": [
        ("outlier-exposure", f"{_PASS}; twice the training", _PROBS),
        ("energy-bounded", _PASS, _PROBS),
        ("outlier-odds", f"{_PASS}; twice the training", _BOTH),
    ],
    "Weight averages and posteriors": [
        ("swa", _PASS, _PROBS),
        ("swag", "30 passes", _BOTH),
        ("dropout", "100 passes", _BOTH),
        ("vbll", _PASS, _BOTH),
        ("laplace", _PASS, _PROBS),
    ],
    "Ensembles": [
        ("ensembles", "5 passes; five trainings", _BOTH),
        ("snapshot-ensemble tta", "5 passes", _BOTH),
        ("batch-ensemble", "4 passes", _BOTH),
        ("multi-head", _PASS, _BOTH),
    ],
    "Calibrators": [
        ("temperature-scaling vector-scaling dirichlet-calibration isotonic histogram-binning", _PASS, _PROBS)
    ],
    "Conformal sets": [("lac aps raps", f"{_PASS}; its parent is fitted again", "sets")],
    "OOD detectors on the logits": [("max-logit energy entropy gen kl-matching openmax", _PASS, _SCORE)],
    "OOD detectors on the features": [
        ("react ash scale dice vra gradnorm fdbd nci pnml", _PASS, _SCORE),
        ("mahalanobis mahalanobis-unit rmds gmm she residual neco vim", _PASS, _SCORE),
        ("knn nnguide", f"{_PASS}, and a search of the training set", _SCORE),
    ],
    "OOD detectors on the pixels or inner maps": [
        ("odin", "two passes and a gradient", _SCORE),
        ("gram", f"{_PASS}, and statistics of each layer", _SCORE),
        ("mahalanobis-layers outlier-odds-post-hoc", f"{_PASS}, and statistics of each stage", _SCORE),
        ("rankfeat", "a little over two passes", _SCORE),
    ],
}


def entries(rows: Rows) -> dict[str, Entry]:
    """Each row that can be named, family by family."""
    known = {
        method: (family, cost, gives)
        for family, groups in _TABLE.items()
        for methods, cost, gives in groups
        for method in methods.split()
    }
    found = {}
    for name in sorted(rows.names):
        method = rows.method_of(name)
        family, cost, gives = known.get(method.plugin.name, (OWN, "", "")) if method.shipped else (OWN, "", "")
        found[name] = Entry(family, ", ".join(_needs(name, rows)), cost, gives)
    return dict(sorted(found.items(), key=lambda each: [*_TABLE, OWN].index(each[1].family)))


def _needs(name: str, rows: Rows) -> Iterator[str]:
    plugin = rows.method_of(name).plugin
    yield "training" if hasattr(plugin, "loss") else "a trained network"
    source = (rows.shipped[name].params if name in rows.shipped else {}).get("ood", getattr(plugin, "ood", "none"))
    if outliers := {"av": "real outliers", "gen": "a GAN's outliers", "syn": "procedural outliers"}.get(str(source)):
        yield outliers
    if getattr(plugin, "needs_pixels", False):
        yield "pixels"
