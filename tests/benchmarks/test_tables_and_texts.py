"""A large table beside a tenth of it, and embedding beside the sentence-transformers library."""

import json
import os
import time
from pathlib import Path
from statistics import median

import joblib
import numpy as np
import pandas as pd
import pytest
import torch

from tests.benchmarks.watching import watch

pytestmark = pytest.mark.slow


def mixed_table(rows):
    """Twenty columns: an ID, ten numbers with some gaps, five categories, two booleans, a date and three classes."""
    random = np.random.RandomState(0)
    numbers, sizes = random.randn(rows, 10), (3, 8, 20, 50, 1000)
    codes = [np.minimum(random.geometric(3 / (size + 3), rows), size) for size in sizes]
    flags, seconds = random.rand(2, rows) < 0.3, random.randint(3 * 365 * 86400, size=rows)
    effect = np.sin(2 * numbers[:, 0]) + numbers[:, 1] * flags[0] + (numbers[:, 2] > 0.7) + codes[2] % 3 - 1.2
    frame = pd.DataFrame(np.exp(numbers).round(3), columns=[f"amount {name}" for name in "abcdefghij"])
    frame = frame.mask((random.rand(rows, 10) < 0.05) & (np.arange(10) % 3 == 0))
    frame = frame.assign(
        **{f"kind {size}": np.char.add("k", each.astype(str)) for size, each in zip(sizes, codes, strict=True)}
    )
    frame = frame.assign(member=flags[0], urgent=np.where(flags[1], "yes", "no"))
    frame = frame.assign(placed=pd.to_datetime(1_640_995_200 + seconds, unit="s"), order_id=np.arange(rows))
    return frame.assign(
        label=np.array(["low", "middle", "high"])[np.digitize(effect + 0.5 * random.randn(rows), [-0.7, 0.7])]
    )


def test_a_million_rows_beside_a_tenth(benchmark, figure):
    rows, options = (1_000_000, []) if benchmark.enabled else (3000, ["--seeds", 1, "--methods", "knn", "--epochs", 2])
    whole = mixed_table(rows)

    def timed(count):
        whole[:count].to_csv(f"{count}.csv", index=False, na_rep="NA")
        return watch(f"out-{count}", "--features", f"{count}.csv", "--data", "data", *options)

    small, large = benchmark.pedantic(lambda: [timed(rows // 10), timed(rows)])
    assert len(pd.read_csv(next(Path(f"out-{rows}/files").iterdir()))) == rows
    ratio = large.seconds / small.seconds
    figure(
        "A million mixed rows",
        f"{ratio:.1f}× a tenth: {large.seconds:.0f} and {small.seconds:.0f} s",
        ratio,
        at_most=12,
    )
    memory = f"{large.worker_peak_mb:.0f} MB, {large.worker_mb:.0f} unmapped; the command {large.coordinator_mb:.0f}"
    figure("Its largest worker", memory, large.worker_peak_mb, at_most=2000)


def test_embedding_beside_sentence_transformers(benchmark, figure):
    library = pytest.importorskip("sentence_transformers")
    if not (folder := os.environ.get("BENCH_TEST_TABLES")):
        pytest.skip("needs BENCH_TEST_TABLES")
    from bench.data.kinds.texts.encoder import Encoder
    from bench.data.kinds.texts.hub import fetch_encoder

    lists, name = (
        json.loads(Path(folder, "clinc150_data_full.json").read_bytes()),
        "sentence-transformers/all-MiniLM-L6-v2",
    )
    texts = [text for rows in lists.values() for text, _ in rows][:: 1 if benchmark.enabled else 100]
    ours, theirs = Encoder(fetch_encoder(name), torch.device("cpu")), library.SentenceTransformer(name, device="cpu")

    def timed(embed):
        start = time.perf_counter()
        values = embed(texts)
        return time.perf_counter() - start, values

    torch.set_num_threads(joblib.cpu_count())
    try:
        rounds = range(3 if benchmark.enabled else 1)
        pairs = benchmark.pedantic(
            lambda: [(timed(lambda x: ours.embed(x).values), timed(theirs.encode)) for _ in rounds]
        )
    finally:
        torch.set_num_threads(1)
    np.testing.assert_allclose(pairs[0][0][1], pairs[0][1][1], atol=1e-5)
    ratio, seconds = median(a / b for (a, _), (b, _) in pairs), [median(each[at][0] for each in pairs) for at in (0, 1)]
    figure(
        "Embedding CLINC150, on all cores",
        f"{ratio:.2f} of their time: {seconds[0]:.0f} and {seconds[1]:.0f} s",
        ratio,
        at_most=1,
    )
