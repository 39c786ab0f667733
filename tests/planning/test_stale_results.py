"""A result's key covers all the code that decides it. Each edit is made to a copy of the product."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bench.plugins.code import mathematics_digest
from bench.plugins.loading import files_of
from bench.plugins.registry import Registry
from tests.support import ROOT, write

ROWS = ("ordinary", "energy", "mahalanobis", "edl", "swa")
# Keys are planned anew after each edit. Only the engine's fingerprint is kept for a whole process.
SCRIPT = """
import json, sys
from pathlib import Path
from rich.console import Console
from bench.config.grid import asked_grid
from bench.plugins.code import engine_digest
from bench.workflows.run import GridRun

def keys():
    engine_digest.cache_clear()
    plan = GridRun(asked_grid(None, methods=sys.argv[1], seeds=1), Console(quiet=True), download=False).plan
    return {run.row: (run.model.fit, run.code, run.evaluations["id-only"]["test"]) for run in plan.runs}

before, changed = keys(), {}
for name, line in json.loads(sys.argv[2]).items():
    source = (file := Path("bench", name)).read_bytes()
    file.write_bytes(source + line.encode())
    changed[name] = [row for row, new in keys().items() if all(a != b for a, b in zip(new, before[row]))]
    file.write_bytes(source)
print(json.dumps(changed))
"""


@pytest.mark.slow
def test_an_edit_renames_the_results_that_rest_on_it_and_no_others(monkeypatch):
    for folder in ("bench", "methods", "augmentations", "datasets", "backbones", "metrics", "reports"):
        shutil.copytree(ROOT / folder, Path("copy", folder))
    expected = {
        "embeddings.py": ["mahalanobis"],
        "dirichlet.py": ["edl"],
        "weights.py": ["swa"],
        "core/prediction.py": [*ROWS],
        "training/optimizers.py": [*ROWS],
        "nets/kernels/conv_pool.py": [*ROWS],
        "reporting/latex.py": [],
        "training/timing.py": [],
        "training/trainer.py": [],
    }
    edits = dict.fromkeys(expected, "EDITED = 1\n") | {"training/trainer.py": "# Only a comment.\n"}
    monkeypatch.setenv("PYTHONPATH", str(Path("copy").absolute()))
    command = [sys.executable, "-c", SCRIPT, ",".join(ROWS), json.dumps(edits)]
    assert json.loads(subprocess.check_output(command, cwd="copy")) == expected


@pytest.mark.parametrize(
    "source",
    [
        "from bench import Method, embeddings as e",
        "from bench.embeddings import moments",
        "import bench.embeddings",
        "import bench as b\nb.embeddings.moments",
        "def late():\n    from bench import embeddings",
        "import _helper",
    ],
)
def test_every_way_to_import_the_mathematics_counts(source):
    helper = write("methods/_helper.py", "from bench import embeddings")
    assert mathematics_digest([write("methods/plugin.py", source)]) == mathematics_digest([helper]) != ""


def test_the_mathematics_is_part_of_the_code_of_the_methods_that_use_it():
    methods = Registry().methods
    assert [name for name in ROWS if mathematics_digest(files_of(methods[name].plugin))] == [*ROWS[2:]]


def test_a_module_of_the_same_name_elsewhere_does_not():
    assert mathematics_digest([write("plugin.py", "from bench import Method\nfrom mine import weights")]) == ""
