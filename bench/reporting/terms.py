"""One line on each term, for the page to show in the sections that use it."""

import re
from collections.abc import Iterable, Mapping, Sequence

from bench.common.words import one
from bench.data.info import DataInfo

_TERMS = {
    "ID": "in-distribution: {noun}s of the classes that the network was trained on",
    "OOD": "out-of-distribution: {noun}s of anything else, which should be flagged",
    "AUROC": "the chance that {a_noun} to be flagged scores higher than a good one: 1 is perfect, 0.5 is guessing",
    "Accuracy": "the share of ID {noun}s that get the right class",
    "Balanced": "with each class counting alike, whatever its size",
    "Reliable": "the verdict on an answer that may be used as it is; the others are ambiguous and unknown",
    "Generalization": "how well the network classifies {noun}s that it was not trained on",
    "ECE": "expected calibration error: the mean gap between the stated confidence and the share of right answers",
    "NLL": "negative log-likelihood: a penalty for giving the right class a low probability; 0 is perfect",
    "Brier": "the squared error of the probabilities, summed over the K classes",
    "FPR95": "the share of one kind of {noun} that is misjudged when 95% of the other kind is judged rightly",
    "AUPR": "the area under the precision–recall curve, which depends on the sets' sizes",
    "AURC": "the mean error rate as the least confident {noun}s are refused one by one",
    "ROC": "the share of OOD {noun}s caught against that of ID {noun}s flagged, over all thresholds",
    "Aleatoric": "uncertainty because the {noun} is ambiguous",
    "Epistemic": "uncertainty because the network has seen nothing like the {noun}",
    "Score": "a method's number for how likely {a_noun} is OOD",
    "Seed": "one repeat of the training with other random numbers, or one given checkpoint",
    "Row": "a method with its settings: one line of a table",
    "Ordinary": "the plain network, with its largest probability as its confidence",
    "Validation": "{noun}s that are set aside for making choices; the test {noun}s choose nothing",
    "Epoch": "one pass over the training {noun}s",
    "Selection": "the rule for which epoch is kept, such as that with the best validation NLL, accuracy or AUROC",
    "Collapsed": "giving nearly every {noun} the same class",
    "Near": "OOD {noun}s that look like the ID ones; far ones do not",
    "Post-hoc": "computed from a network that is already trained",
    "Coverage": "the share of prediction sets that hold the right class; against risk, the share of {noun}s answered",
    "AUGRC": "as AURC, but it counts the errors as a share of all {noun}s",
    "Severity": "how strongly the test {noun}s are corrupted",
    "GAN": "a network that is trained to make images, here just outside the ID ones",
    "MFLOPs": "millions of arithmetic operations",
    "p95": "the time that 95% of the calls stay under",
    "Holm": "a correction of p for making many comparisons",
    "PN": "Prior Network, which predicts a Dirichlet distribution over the probabilities",
    "EDL": "evidential deep learning, which does so without OOD {noun}s",
    "AE-DNN": "a network that gives both kinds of uncertainty in one pass",
    "av.": "trained with available, real OOD {noun}s",
    "gen.": "trained with generated OOD images",
    "syn.": "trained with synthetic patterns as OOD {noun}s",
}


def glossary(data: Sequence[DataInfo]) -> dict[str, str]:
    """The terms of a page on this data. A study names none, and is of images."""
    nouns = {each.noun for each in data} or {"image"}
    noun = nouns.pop() if len(nouns) == 1 else "sample"
    # These two are also plain words.
    applies = {"Selection": not data or any(each.of_paper for each in data)}
    applies["Near"] = any("near" in each.ood_summary for each in data)
    return {term: line.format(noun=noun, a_noun=one(noun)) for term, line in _TERMS.items() if applies.get(term, True)}


def terms_in(texts: Iterable[str], terms: Mapping[str, str]) -> dict[str, str]:
    text = " ".join(texts)
    return {term: line for term, line in terms.items() if re.search(_pattern(term), text)}


def _pattern(term: str) -> str:
    either_case = f"[{term[0]}{term[0].lower()}]{re.escape(term[1:])}" if term.istitle() else re.escape(term)
    return rf"(?<![\w-]){either_case}s?(?![\w-])"
