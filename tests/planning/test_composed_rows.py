"""`detector@method`, the setting `augment`, and the matrix that the report draws of them."""

import re
import shutil

import numpy as np
import pytest

import bench
from tests.support import FAILED_SECTION, digit_folder, documented, method_source, planned, run, write


def fits(**options):
    return {each.row: each.model.fit for each in planned(seeds=1, **options).runs}


def test_a_detector_on_a_method_is_the_row_with_that_parent():
    composed = fits(methods="KNN@Logit_Norm,knn", set="knn.of=mixup")
    assert composed["knn@logit-norm"] == fits(methods="knn", set="knn.of=logit-norm")["knn"] != composed["knn"]
    (chained,) = planned(methods="energy@temperature-scaling@focal", seeds=1).runs
    assert [each.method for each in chained.model.lineage()] == ["energy", "temperature-scaling", "focal"]


def test_a_composed_row_takes_settings_and_can_start_a_grids_row():
    grid = write("grid.toml", '[rows.wide]\nmethod = "knn@focal"\nparams = { k = 9 }')
    runs = planned(grid, methods="wide,knn@focal,knn@mixup", seeds=1, set="knn@mixup.k=3").runs
    assert [(each.params["of"], each.params["k"]) for each in runs] == [("focal", 9), ("focal", 50), ("mixup", 3)]


@pytest.mark.parametrize("name", ["focal@knn", "knn@", "@focal", "knn@fokal", "knn+@focal", "knn@ensembles"])
def test_a_composed_name_that_is_no_row_is_refused(name):
    with pytest.raises(bench.BenchError):
        planned(methods=name)


def test_a_method_keeps_its_name_beside_an_augmentation_and_with_an_at_sign():
    write("methods/a.py", method_source("pixmix") + "    beta: float = 1.0\n")
    write("methods/b.py", method_source("top@1"))
    first, second = planned(methods="pixmix,top@1", seeds=1, set="pixmix.beta=2").runs
    assert (first.params, second.row) == ({"beta": 2}, "top@1")


def test_an_augmentations_code_parameters_and_pictures_decide_the_fit():
    def fit(*settings):
        return fits(methods="ordinary", set=list(settings))["ordinary"]

    shutil.copytree(digit_folder("first", {"0": 0}, 3), "moved")
    digit_folder("second", {"0": 1}, 3)
    file = write("augmentations/cutout.py", documented("cutout"))
    pictures = [fit("augment=pixmix", f"pixmix.pictures={name}") for name in ("first", "moved", "second", "syn")]
    assert pictures[0] == pictures[1]
    assert pictures[3] == fit("ordinary.augment=PixMix")
    assert fit() == fit("augment=none")
    before = fit("augment=cutout")
    file.write_text(file.read_text().replace("0.0", "0.5"))
    others = [fit(), fit("augment=pixmix", "ordinary.pixmix.beta=1"), before, fit("augment=cutout")]
    assert len({*pictures[1:], *others}) == 7


@pytest.mark.parametrize(
    "setting",
    [
        "augment=pixmx",
        "pixmix.beta=0",
        "pixmix.bet=1",
        "augmix.severity=1",
        "pixmix.pictures=absent",
        "pixmix.pictures=empty",
    ],
)
def test_a_wrong_augmentation_is_refused_before_anything_is_trained(setting):
    write("empty/notes.txt", "no image")
    with pytest.raises(bench.BenchError):
        planned(methods="ordinary", set=["augment=pixmix", setting])


def test_pictures_that_are_held_out_are_refused():
    known, unknown = digit_folder("known", {"a": 0, "b": 1}, 40), digit_folder("unknown", {"c": 2}, 30)
    options = {"images": known, "ood": unknown, "methods": "knn"}
    assert planned(**options, set={"augment": "pixmix", "pixmix.pictures": digit_folder("other", {"d": 3})}).runs
    for leaking in (known, unknown):
        with pytest.raises(bench.BenchError):
            planned(**options, set={"augment": "pixmix", "pixmix.pictures": leaking})


def test_a_pairing_that_cannot_run_is_left_out_of_a_product_and_refused_alone():
    assert set(fits(methods="energy+fdbd@focal+t2fnorm")) == {"energy@focal", "fdbd@focal", "energy@t2fnorm"}
    with pytest.raises(bench.BenchError):
        planned(methods="energy,fdbd@t2fnorm")


def test_vectors_take_only_an_augmentation_that_needs_no_pixels():
    class Jitter(bench.Augmentation):
        name = "jitter"
        needs_pixels = False

        def augment(self, batch):
            return batch.map(lambda x: 0 * x)

    random = np.random.RandomState(0)
    write(
        "data.csv",
        "a,b,label\n" + "\n".join(f"{n % 2 + random.rand() / 9},{random.rand()},{n % 2}" for n in range(200)),
    )
    options = {"features": "data.csv", "methods": "ordinary", "epochs": 10, "workers": 0, "plugins": [Jitter]}
    with pytest.raises(bench.BenchError):
        run(**options, set="augment=pixmix")
    plain, blinded = (
        row.mean("nll", "id-only") for row in run(**options, sweep="augment=none,jitter").comparisons[0].rows
    )
    assert plain < 0.2 < 0.4 < blinded


def test_one_command_gives_the_matrix_and_the_curves_of_a_loss():
    digit_folder("pictures", {"0": 0}, 3)
    methods, settings = "ordinary,rotpred,energy+knn+combined@ordinary+rotpred", "pixmix.pictures=pictures"
    options = {
        "sweep": "augment=none,pixmix",
        "sections": "matrix,training-curves,protocol",
        "set": settings,
        "epochs": 2,
    }
    results = run(methods=methods, **options)
    (comparison,) = results.comparisons
    rows = {(row.name, row.setting("augment")): row for row in comparison.rows}
    assert len({run.spec.model.only_network.fit for run in results.runs}) == 4
    assert FAILED_SECTION not in (results.out / "report/index.html").read_text()
    assert (results.out / "report/figures/loss-parts-digits.png").is_file()
    assert "the augmentation pixmix with pictures = pictures" in (results.out / "report/index.html").read_text()
    (ood_set,) = comparison.data.ood_summary
    table = (results.out / f"report/tables/digits-matrix-{ood_set}.md").read_text()
    lines = [line for line in table.splitlines() if line.startswith("|")][2:]
    shown = {
        ("rotpred" if "RotPred" in line else "ordinary", "pixmix" if "pixmix" in line else "none"): line
        for line in lines
    }
    assert len(lines) == len(shown) == 4
    for (parent, augment), line in shown.items():
        names = [parent, *(f"{detector}@{parent}" for detector in ("energy", "knn", "combined"))]
        expected = [rows[name, augment].mean("auroc", "id-only", ood_set) for name in names]
        assert list(map(float, re.findall(r"[01]\.\d+", line))) == pytest.approx(expected, abs=6e-4)
