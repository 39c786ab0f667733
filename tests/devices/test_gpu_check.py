import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, write


@pytest.mark.slow
def test_the_check_runs_on_a_cpu_without_the_packages_that_a_gpu_node_may_lack():
    for name in ("mlflow", "optuna", "platformdirs", "sqlalchemy", "pooch", "gdown", "bs4", "tomli_w"):
        write(f"absent/{name}.py", "raise ImportError(__name__)")
    command = ["make", "gpu-check", "DEVICE=cpu", f"REPORT={Path('found.md').absolute()}", f"CHECKER={sys.executable}"]
    environment = os.environ | {"PYTHONPATH": str(Path("absent").absolute())}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    found = Path("found.md").read_text(encoding="utf-8")
    for expected in ("| knn | probs | 0.0e+00 | agrees |", "the same bits", "times as fast", "| 25 |"):
        assert expected in found
