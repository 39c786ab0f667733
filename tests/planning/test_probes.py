"""The few timed steps from which a run's time is estimated."""

from dataclasses import replace

import pytest
import torch

from bench.plugins.registry import Registry
from bench.tasks.context import Context
from tests.support import planned


@pytest.mark.parametrize("method", ["ddu", "sngp", "swag"])
def test_a_network_that_predicts_only_once_it_is_finished_is_timed(method):
    context = Context(None, torch.device("cpu"), Registry().files, {}, print, print)
    work = next(work for job in planned("one-network", methods=[method]).jobs for work in job.work)
    results = {activity: call() for activity, call, _ in replace(work, batch_size=4).calls(context)}
    assert list(results) == ["step", "validate", "predict"]
    assert results["predict"].probs.sum(1) == pytest.approx(1)
