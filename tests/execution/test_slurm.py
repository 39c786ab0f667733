"""The documented Slurm script, run by bash with the variable that Slurm sets."""

import os
import re
import subprocess
import sys

import pandas as pd
import pytest

from tests.support import ROOT, cli, code_blocks, write


@pytest.mark.slow
def test_its_parts_merge_into_the_whole_grid():
    (script,) = [each for each in code_blocks("docs/clusters.md", "sh") if each.startswith("#!/bin/bash\n")]
    first, last = map(int, re.search(r"--array=(\d+)-(\d+)", script).groups())
    small = "--pairs digits --methods ordinary --seeds 8 --epochs 1 --sections poster"
    write("bin/bench", f'#!/bin/sh\nexec "{sys.executable}" -m bench "$@" {small}\n').chmod(0o755)
    for task in range(first, last + 1):
        variables = {"SLURM_ARRAY_TASK_ID": str(task), "PATH": f"bin:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}
        subprocess.run(["bash", "-c", script], env=os.environ | variables, check=True, capture_output=True)
    assert cli("report", *(f"runs/full-shard-{task}" for task in range(first, last + 1)), "--sections=poster")[0] == 0
    assert pd.read_csv("runs/merged/report/results.csv").groupby("seed").status.agg(set).tolist() == [{"done"}] * 8
