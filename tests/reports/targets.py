"""The targets of our own methods, each with what the committed results give and whether that meets it."""

from functools import cache

import pandas as pd

from tests.support import ROOT

FOLDER = ROOT / "docs/results"
POST_HOC = ("post-hoc.csv", "post-hoc-more.csv")
NEED_PIXELS = ["odin", "gram", "rankfeat", "mahalanobis-layers", "outlier-odds-post-hoc", "nac", "adascale"]


@cache
def committed(*files):
    lines = pd.concat(pd.read_csv(FOLDER / file, low_memory=False, dtype={"train_ood": str}) for file in files)
    return lines.fillna({"ood_set": "", "train_ood": ""}).query("selection == 'id-only'")


def means(query, *files):
    """By metric and OOD set, and then by row."""
    lines = committed(*files).query(query)
    return lines.groupby(["metric", "ood_set", "method"]).value.mean(), dict(
        zip(lines.method, lines.label, strict=True)
    )


def on_svhn(row):
    values, _ = means("pair == 'svhn-cifar10'", "results.csv")
    for metric, title, sign in (("accuracy", "Accuracy", 1), ("nll", "NLL", -1)):
        ours, plain = values[metric, "", row], values[metric, "", "ordinary"]
        yield f"SVHN: {title}", f"no worse than Ordinary's {plain:.3f}", f"{ours:.3f}", sign * ours >= sign * plain
    auroc = values["auroc", "cifar10", row]
    yield "SVHN: AUROC", "0.995", f"{auroc:.4f}", auroc >= 0.995


def in_the_study(row):
    lines = pd.read_csv(FOLDER / "disentangle.csv").query("method == @row")

    def change(cause, kind):
        values = lines[(lines.part == cause) & (lines.metric == kind)].pivot(
            index="seed", columns="level", values="value"
        )
        return values.iloc[:, -1] - values.iloc[:, 0]

    leak, aleatoric = change("label_noise", "epistemic"), change("label_noise", "aleatoric")
    measured = f"{leak.mean():+.5f} against {aleatoric.mean():+.3f}"
    met = abs(leak.mean()) <= aleatoric.mean() / 10
    yield "Label noise", "epistemic moves at most a tenth as much as aleatoric", measured, met
    for cause, title in (("less_data", "Less data"), ("held_out", "Classes held out")):
        rise = change(cause, "epistemic")
        measured = f"{rise.min():+.5f} to {rise.max():+.5f}"
        yield (
            title,
            "epistemic rises in every seed, by more than with noise",
            measured,
            (rise > leak.clip(lower=0)).all(),
        )


def ahead(title, values, labels, row, margin):
    best = values.drop(row).idxmax()
    target = f"{margin:g} above the best other row, which has {values[best]:.3f}: {labels[best]}"
    return title, target, f"{values[row]:.3f}", values[row] >= values[best] + margin


def beside_rivals(row, derived):
    values, labels = means("pair == 'cifar5' and train_ood != 'av' and seed == 0", "results.csv", "rotations.csv")
    yield ahead("cifar5, one seed: AUROC", values["auroc", "cifar10-0-4"], labels, row, 0.03)
    values, labels = means("backbone == 'resnet20'", *POST_HOC)
    for group in ("near", "far"):
        yield ahead(f"ResNet-20, post hoc: {group} AUROC", values["auroc", group], labels, derived, 0.01)


def times():
    for line in pd.read_csv(FOLDER / "odds-times.csv").itertuples():
        title = f"Time of {line.method} on {line.backbone}, batch {line.batch}"
        yield title, "at most 1.05 times the plain network's", f"{line.ratio:.2f}", line.ratio <= 1.05


def of_outlier_odds():
    row, derived = "outlier-odds", "outlier-odds-post-hoc"
    return [*on_svhn(row), *in_the_study(row), *beside_rivals(row, derived), *times()]


def of_combined():
    # A tuned row has seen OOD samples.
    rivals = f"method not in {NEED_PIXELS} and not method.str.endswith('-tuned')"
    for backbone, title in (("resnet56", "ResNet-56"), ("densenet100", "DenseNet")):
        values, labels = means(f"backbone == '{backbone}' and {rivals}", *POST_HOC)
        for group in ("near", "far"):
            yield ahead(f"{title}: {group} AUROC", values["auroc", group], labels, "combined", 0.005)
    (auroc,) = means("method == 'combined'", "clinc150.csv")[0]["auroc"]
    yield "CLINC150: AUROC", "0.98", f"{auroc:.3f}", auroc >= 0.98


def target_rows(method):
    return [
        [title, target, measured.replace("-", "−"), "met" if met else "missed"]
        for title, target, measured, met in {"outlier-odds": of_outlier_odds, "combined": of_combined}[method]()
    ]
