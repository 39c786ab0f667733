"""Each tutorial runs from its first block to its last, in a shell, with no data to download."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import bench
from tests.reports.facts import stated
from tests.support import FAILED_SECTION, ROOT, words_of, write

pytestmark = pytest.mark.slow
STEP = re.compile(r"(?:Save this as `(\S+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)


def follow(name):
    page = (ROOT / f"docs/tutorials/{name}.md").read_text(encoding="utf-8")
    Path("docs").symlink_to(ROOT / "docs")
    # Any download would fail at this closed port.
    offline = dict.fromkeys(("http_proxy", "https_proxy"), "http://127.0.0.1:9") | {"no_proxy": ""}
    environment = os.environ | offline | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for file, language, code in STEP.findall(page):
        if file:
            write(file, code)
        else:
            assert language == "sh"
            done = subprocess.run(["bash", "-ec", code], env=environment, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
    named = re.findall(r"`((?:runs|paper)/[^`]+)`", page)
    assert named and [each for each in named if not Path(each).exists()] == []
    assert not any(FAILED_SECTION in each.read_text() for each in Path().glob("**/report/index.html"))


def test_comparing_a_method():
    follow("compare")
    table = bench.load("runs/post-hoc").table()
    assert (len(table), table.seeds["angle"]) == (6, 3)
    assert table.auroc["angle"] > 0.85
    lines = Path("paper/report/tables/digits-id-only.tex").read_text().splitlines()
    assert f"{100 * table.auroc['angle']:.1f}" in next(each for each in lines if each.startswith("Ours"))


def test_choosing_and_shipping():
    follow("ship")
    assert stated(bench.load("runs/photos"), "overview", "headline")[0]["answered"] > 0.8
    answers = pd.read_csv("answers.csv", dtype=str)
    truth, reliable = answers.file.map(lambda each: Path(each).parent.name), answers.verdict == "reliable"
    known = ~truth.isin(["8", "9"])
    assert len(answers) == 100
    assert (answers["class"] == truth)[reliable & known].mean() >= 0.95
    assert reliable[known].mean() > reliable[~known].mean() + 0.3
    loaded = bench.load_model("runs/photos/model").predict("new-photos")
    assert [each.verdict for each in loaded] == list(answers.verdict)


def test_reproducing_ae_dnn():
    follow("reproduce")
    assert bench.load("runs/demo").table().auroc["ae-dnn-av"] > 0.9
    assert "39 of 40" in words_of("runs/published/report/index.html")
    assert not Path("runs/full/fits").exists()
