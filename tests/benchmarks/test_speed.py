"""The engine beside plain PyTorch. The two take turns, so that only their ratio is asserted."""

import math
from statistics import median

import pytest

from tests.benchmarks import baseline_loops, our_loops
from tests.benchmarks.sides import side

# The networks behind the eight rows: Ordinary is the ensemble's first member.
NETWORKS = [("ordinary", "none")] * 5 + [("dropout", "none"), ("edl", "none")]
NETWORKS += [(method, source) for source in ("gen", "av") for method in ("pn", "ae_dnn")]


def take_turns(first, second, rounds, warm_up=0):
    """For each side, the seconds and the results of each round."""
    with side(*first) as one, side(*second) as other:
        turns = [(one(), other()) for _ in range(warm_up + rounds)][warm_up:]
    return [tuple(zip(*each, strict=True)) for each in zip(*turns, strict=True)]


def race(name, work, *arguments, rounds, warm_up=0):
    """The baseline's seconds and ours."""
    sides = [(getattr(loops, name), work, *arguments) for loops in (baseline_loops, our_loops)]
    (theirs, their_results), (ours, our_results) = take_turns(*sides, rounds, warm_up)
    # The same seed gives both the same weights, so a side that skipped work would end far from the other.
    assert our_results[0] == pytest.approx(their_results[0], rel=0.2)
    return theirs, ours


def compared(theirs, ours, calls=1):
    """The text of the figure, and the median ratio."""
    ratios = [a / b for a, b in zip(theirs, ours, strict=True)]
    spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else ""
    times = f"{median(theirs) / calls:.4g} s against {median(ours) / calls:.4g} s"
    return f"{median(ratios):.2f}×{spread}: {times}", median(ratios)


def on_a_cpu(work, target):
    """The gains come from rewritten CPU layers, and no target has been measured on a GPU."""
    return {"at_least": target} if work.device == "cpu" else {}


@pytest.mark.slow
def test_an_epoch_of_all_eight_rows(benchmark, work, figure):
    times = benchmark.pedantic(lambda: [race("epoch", work, *network, rounds=1) for network in NETWORKS])
    theirs, ours = ([sum(each[0] for each in column)] for column in zip(*times, strict=True))
    figure("An epoch of all eight rows", *compared(theirs, ours), **on_a_cpu(work, 2.5))
    theirs, ours = ([each[0] for each in column] for column in zip(*times[:5], strict=True))
    figure("An Ordinary epoch", *compared(theirs, ours), **on_a_cpu(work, 2.5))
    # A bank is read as an available set is.
    fresh, banked = (times[NETWORKS.index(("ae_dnn", source))][1] for source in ("gen", "av"))
    figure("Our AE-DNN epoch: fresh GAN images against gan.bank", *compared(fresh, banked))


@pytest.mark.parametrize(
    ("name", "title", "target"),
    [
        ("steps", "A training step", 1.5),
        ("mc_dropout", "MC Dropout prediction, 100 passes", 5),
        ("ensemble", "Ensemble prediction", 1.7),
        ("gan_step", "A GAN training step", 1.3),
    ],
)
def test_one_batch(benchmark, work, figure, name, title, target):
    theirs, ours = benchmark.pedantic(lambda: race(name, work, rounds=work.rounds, warm_up=benchmark.enabled))
    calls = work.steps if name in ("steps", "ensemble") else 1
    figure(title, *compared(theirs, ours, calls), **on_a_cpu(work, target))


def test_a_step_against_its_arithmetic_floor(benchmark, work, figure):
    sides = (our_loops.steps, work), (our_loops.arithmetic_floor, work)
    (ours, losses), (_, floors) = benchmark.pedantic(lambda: take_turns(*sides, work.rounds, warm_up=1))
    assert all(map(math.isfinite, losses))
    figure("Our step against its arithmetic floor", *compared(ours, floors, work.steps))
