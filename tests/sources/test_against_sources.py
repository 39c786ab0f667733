"""Each method gives the numbers that its sources' code gave."""

import importlib

import numpy as np
import pytest
import torch

from bench.plugins.registry import Registry
from tests.sources.recorded import CHECKS, KINDS, RECORDS, record_of

for file in sorted(RECORDS.with_name("checks").glob("*.py")):
    importlib.import_module(f"tests.sources.checks.{file.stem}")

RECORDED = {
    (file.stem, source.repository): source
    for file in sorted(RECORDS.glob("*.json"))
    for source in record_of(file.stem)[0]
}


def test_every_method_has_a_source_or_the_reason_for_none():
    assert [name for name in (*Registry().methods, *Registry().augmentations) if not any(record_of(name))] == []
    assert CHECKS.keys() == RECORDED.keys()


@pytest.mark.parametrize(("method", "repository"), RECORDED)
def test_a_method_gives_its_sources_numbers(method, repository):
    source = RECORDED[method, repository]
    assert source.kind in KINDS
    torch.manual_seed(0)
    ours = CHECKS[method, repository](**source.settings)
    assert ours.keys() == source.values.keys()
    for name, values in ours.items():
        actual, expected = torch.as_tensor(values).detach().double().numpy(), np.array(source.values[name], float)
        # Relative to the largest value, so that small numbers cannot pass by being small.
        assert actual.shape == expected.shape, name
        np.testing.assert_allclose(actual, expected, 0, source.tolerance * np.abs(expected).max(), False, name)
