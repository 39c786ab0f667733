"""One line on each term, for the page to show in the sections that use it."""

import re
from collections.abc import Iterable

_TERMS = {
    "ID": "in-distribution: images of the classes that the network was trained on",
    "OOD": "out-of-distribution: images of anything else, which should be flagged",
    "AUROC": "the chance that an image to be flagged scores higher than a good one: 1 is perfect, 0.5 is guessing",
    "Accuracy": "the share of ID images that get the right class",
    "Balanced": "with each class counting alike, whatever its size",
    "Reliable": "the verdict on an answer that may be used as it is; the others are ambiguous and unknown",
    "Generalization": "how well the network classifies images that it was not trained on",
    "ECE": "expected calibration error: the mean gap between the stated confidence and the share of right answers",
    "NLL": "negative log-likelihood: a penalty for giving the right class a low probability; 0 is perfect",
    "Brier": "the mean squared error of the probabilities",
    "FPR95": "the share of one kind of image that is misjudged when 95% of the other kind is judged rightly",
    "AUPR": "the area under the precision–recall curve, which depends on the sets' sizes",
    "AURC": "the mean error rate as the least confident images are refused one by one",
    "ROC": "the share of OOD images caught against that of ID images flagged, over all thresholds",
    "Aleatoric": "uncertainty because the image is ambiguous",
    "Epistemic": "uncertainty because the network has seen nothing like the image",
    "Score": "a method's number for how likely an image is OOD",
    "Seed": "one repeat of the training with other random numbers, or one given checkpoint",
    "Row": "a method with its settings",
    "Ordinary": "the plain network, with its largest probability as its confidence",
    "Validation": "images that are set aside for making choices; the test images choose nothing",
    "Epoch": "one pass over the training images",
    "Selection": "the rule for which epoch is kept, such as that with the best validation NLL, accuracy or AUROC",
    "Collapsed": "giving nearly every image the same class",
    "Near": "OOD images that look like the ID ones; far ones do not",
    "Post-hoc": "computed from a network that is already trained",
    "Coverage": "the share of prediction sets that hold the right class; against risk, the share of images answered",
    "AUGRC": "as AURC, but it counts the errors as a share of all images",
    "Severity": "how strongly the test images are spoilt",
    "GAN": "a network that is trained to make images, here just outside the ID ones",
    "MFLOPs": "millions of arithmetic operations",
    "p95": "the time that 95% of the calls stay under",
    "Holm": "a correction of p for making many comparisons",
    "PN": "Prior Network, which predicts a Dirichlet distribution over the probabilities",
    "EDL": "evidential deep learning, which does so without OOD images",
    "AE-DNN": "a network that gives both kinds of uncertainty in one pass",
    "av.": "trained with available, real OOD images",
    "gen.": "trained with generated OOD images",
    "syn.": "trained with synthetic patterns as OOD images",
}
# These are also plain words, or parts of other terms.
_PATTERNS = {"Selection": r"Selection (?:paper|id-only|accuracy|last)", "Near": r"\bnear\b(?! chance| 1|-cop)"}


def terms_in(texts: Iterable[str]) -> dict[str, str]:
    text = " ".join(texts)
    return {term: line for term, line in _TERMS.items() if re.search(_PATTERNS.get(term) or _pattern(term), text)}


def _pattern(term: str) -> str:
    either_case = f"[{term[0]}{term[0].lower()}]{re.escape(term[1:])}" if term.istitle() else re.escape(term)
    return rf"(?<![\w-]){either_case}s?(?![\w-])"
