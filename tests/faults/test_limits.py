"""Input past a limit is refused before it costs anything, and no name or file leads outside its folder."""

import ast
import io
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import bench
from bench import BenchError
from bench.data.bundles import open_bundle
from bench.store.folder import Store
from bench.store.manifest import Manifest
from tests.support import ROOT, digit_folder, run, write

CAPPED = """
import resource
from pathlib import Path
from bench import BenchError, Results
from bench.data.bundles import open_bundle
from bench.data.image_files import read_image
from tests.support import planned

# Beyond what the imports took: 300 MB, and 20 s of CPU.
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (300 << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (round(sum(resource.getrusage(resource.RUSAGE_SELF)[:2])) + 20,) * 2)
for case in {cases}:
    try:
        eval(case)
        print("taken")
    except BenchError as error:
        print(error)
"""


def claiming(path, **arrays):
    """A small bundle whose headers promise large arrays."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, (shape, dtype) in ({"images": ((4, 8, 8), "|u1"), "labels": ((4,), "<i8")} | arrays).items():
            header = io.BytesIO()
            np.lib.format.write_array_header_1_0(header, {"descr": dtype, "fortran_order": False, "shape": shape})
            archive.writestr(f"{name}.npy", header.getvalue())


def test_each_limit_is_refused_under_a_cap_on_memory_and_time(monkeypatch):
    claiming("bytes.npz", images=((10**8, 32, 32, 3), "|u1"))
    claiming("pixels.npz", images=((1, 20_000, 20_000), "|u1"))
    claiming("labels.npz", labels=((10**10,), "<i8"))
    claiming("note.npz", note=((), "<U400000000"))
    Path("huge.pgm").write_bytes(b"P5 20000 20000 255 ")
    for name in ("huge.toml", "huge.csv"):
        with Path(name).open("wb") as file:
            file.truncate(1 << 31)
    write("deep.toml", "a = " + "[" * 100_000)
    write("dotted.toml", "a." * 300_000 + "a = 1")
    level = '[rows.e{0}]\nmethod = "ensembles"\nparams = {{ members = 100, of = "{1}" }}\n'
    write("nested.toml", "".join(level.format(n, f"e{n - 1}" if n else "edl") for n in range(6)))
    cases = {
        "open_bundle(Path('bytes.npz'))": "the limit is 68,719,476,736",
        "open_bundle(Path('pixels.npz'))": "limit of 250,000,000 pixels",
        "open_bundle(Path('labels.npz'))": "`labels` unpacks to",
        "open_bundle(Path('note.npz'))": "`note` unpacks to",
        "read_image(Path('huge.pgm'), None)": "limit of 250,000,000 pixels",
        "planned('huge.toml')": "limit of 1024 KiB",
        "planned('deep.toml')": "too deeply",
        "planned('dotted.toml')": "more than 1,000 dots",
        "planned('nested.toml')": "the limit is 100,000",
        "planned('full', seeds=10_000)": "the limit is 100,000",
        "Results(Path('out'), [Path('huge.csv')])": "limit of 256 MiB",
    }
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    done = subprocess.run([sys.executable, "-c", CAPPED.format(cases=list(cases))], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for (case, expected), message in zip(cases.items(), done.stdout.splitlines(), strict=True):
        assert expected in message, case


def test_a_pickle_in_a_bundle_is_not_loaded():
    class Trap:
        def __reduce__(self):
            return open, ("sprung", "w")

    np.savez("trap.npz", images=np.zeros((1, 8, 8), np.uint8), labels=np.array([Trap()]))
    with pytest.raises(BenchError, match="Python objects"):
        open_bundle(Path("trap.npz"))
    assert not Path("sprung").exists()


def test_no_source_file_unpickles():
    for file in (file for folder in ("bench", "methods", "reports") for file in (ROOT / folder).rglob("*.py")):
        calls = {ast.unparse(node) for node in ast.walk(ast.parse(file.read_bytes())) if isinstance(node, ast.Call)}
        risky = ("torch.load(", "pickle.load", "joblib.load(", "allow_pickle=True", "read_pickle(", "extractall(")
        # These two are safe: the first builds only tensors, and zipfile keeps a member's name inside the folder.
        calls -= {"torch.load(file, 'cpu', weights_only=True)", "packed.extractall(scratch / 'files')"}
        # A worker opens a class that its own command has sent it, and no file.
        calls -= {"pickle.loads(self.pickled)"}
        assert not [call for call in calls if any(each in call for each in risky)], file


def test_names_cannot_lead_out_of_the_run_folder():
    home = Path("a/b/c").absolute()
    images = digit_folder(home / "in/..odd é", {"x": 0, "y": 1, "..z": 2}, count=6)
    grid = write(home / "in/g.toml", 'methods = ["../../up"]\n[rows."../../up"]\nmethod = "edl"\nlabel = "/abs"')
    before = set(Path().rglob("*"))
    results = run(grid, images=images, out=home / "out", sections="poster,protocol,reliability")
    assert set(results.frame.status) == {"done"}
    assert all(path.absolute().is_relative_to(home / "out") for path in set(Path().rglob("*")) - before)
    store, manifest = Store(results.out), Manifest.read(Store(results.out))
    replace(manifest, runs=[replace(manifest.runs[0], evaluations={"id-only": {"test": "../in"}})]).save(store)
    with pytest.raises(BenchError, match="outside itself"):
        _ = bench.load(results.out).frame
