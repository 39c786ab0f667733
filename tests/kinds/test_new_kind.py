"""A new kind of input is one file. `sequences.py` is dropped into a copy of the project, and nothing else changes."""

import json
import shutil
import sys
from pathlib import Path
from subprocess import run

import numpy as np
import pandas as pd

from bench.common.packages import PACKAGES
from tests.support import ROOT, write

MOTIFS = {"promoter": "TATAATGC", "stop": "CCGGCCGG"}
COMMANDS = """
    import shlex
    import pytest
    from bench import BenchError, load_model
    from bench.cli import app

    if __name__ == "__main__":
        for line in (
            "run --sequences genes.txt --ood repeats.txt --methods ordinary,knn,ae-dnn-syn --seeds 1 --epochs 40 "
            "--devices cpu --tracking none --out out --sections poster",
            "report out --sections poster,protocol,pictures,inference-time",
            "export out --method knn --out model",
            "predict model new.txt --out answers.csv",
        ):
            assert not app(shlex.split(line), standalone_mode=False)
        assert len(load_model("model").predict("genes.txt")) == 400
        for line in ("predict model short.txt", "run --sequences genes.txt --shifted genes.txt"):
            with pytest.raises(BenchError):
                app(shlex.split(line), standalone_mode=False)
"""


def genes(count, random):
    """Each has its class's motif, and then random bases."""
    names = np.resize(list(MOTIFS), count)
    return names.tolist(), [MOTIFS[name] + "".join(random.choice(list("ACGT"), 16)) for name in names]


def test_a_kind_in_one_file_is_run_reported_exported_and_predicted_with(monkeypatch):
    for folder in ("bench", *PACKAGES):
        shutil.copytree(ROOT / folder, Path("project", folder))
    shutil.copy(Path(__file__).with_name("sequences.py"), "project/bench/data/kinds")
    random = np.random.RandomState(0)
    write("genes.txt", "\n".join(map(" ".join, zip(*genes(400, random), strict=True))))
    # These begin with neither motif.
    unknown = ["GCACGATA" + sequence[8:] for sequence in genes(70, random)[1]]
    write("repeats.txt", "\n".join(unknown[:60]))
    classes, known = genes(40, random)
    write("short.txt", "ACGT")
    write("new.txt", "\n".join([*known, *unknown[60:]]))

    monkeypatch.setenv("PYTHONPATH", str(Path("project").absolute()))
    done = run([sys.executable, write("commands.py", COMMANDS)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

    values = pd.read_csv("out/report/results.csv").set_index(["metric", "method"]).value.sort_index()
    assert values["accuracy"].to_dict() == {"ae-dnn-syn": 1, "knn": 1, "ordinary": 1}
    assert values["auroc"][["knn", "ae-dnn-syn"]].min() > 0.95
    page = Path("out/report/index.html").read_text()
    assert "sequences of 24 bases" in page
    assert not json.loads(Path("out/report/.state.json").read_text())["failures"]
    assert list(Path("out/report/figures").glob("*.png"))
    assert json.loads(Path("model/model.json").read_text())["preprocessing"] == {"kind": "DNA", "length": 24}
    answers = pd.read_csv("answers.csv")
    assert (answers.file.tolist(), answers["class"][:40].tolist()) == ([*known, *unknown[60:]], classes)
    assert (answers.verdict[:40] == "unknown").mean() < 0.2
    assert set(answers.verdict[40:]) == {"unknown"}
