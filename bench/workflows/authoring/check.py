"""Checks a row by name."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from rich.console import Console

from bench.common.console import say
from bench.common.words import canonical
from bench.config.grid import Grid
from bench.core.derived import Derived
from bench.data.folder import DataFolder
from bench.data.pairs import load_pair
from bench.nets.architectures import Architecture
from bench.planning.building import row_tree
from bench.planning.rows import Rows
from bench.plugins.registry import Registry
from bench.tasks.context import THREADS
from bench.training import simulated
from bench.workflows.authoring.checks import CHECKS, keeps_images, loss_falls, resumes, run_checks, runs_on_a_gpu
from bench.workflows.authoring.network_checks import NETWORK_CHECKS, ToyNetwork
from bench.workflows.authoring.toy_fit import ToyFit


def check_row(name: str, grid: Grid, *, on_gpu: bool = False) -> Iterator[tuple[str, str | None]]:
    """`name` may also be a network's or an augmentation's. `on_gpu` may install a simulated device in this process."""
    rows = Rows(grid, Registry(grid.plugins))
    if canonical(name) in set(map(canonical, rows.registry.networks)) - set(map(canonical, rows.names)):
        architecture = Architecture.named(name, rows.registry)
        assert architecture.plugin is not None
        network = ToyNetwork(architecture, architecture.plugin.plugin.image_size)
        return run_checks(network, NETWORK_CHECKS, architecture.plugin.file)
    if canonical(name) in set(map(canonical, rows.registry.augmentations)) - set(map(canonical, rows.names)):
        rows, name = Rows(replace(grid, overrides={**grid.overrides, "augment": name}), rows.registry), Derived.of
    pair = rows.pair("digits")
    tree = row_tree(rows.choose(name), pair, rows, sweep=False)
    skipped: list[object] = [loss_falls, resumes] if tree.parents else []
    skipped += [] if tree.row.augmentation and tree.row.augmentation.plugin.needs_pixels else [keeps_images]
    skipped += [] if on_gpu and (torch.cuda.is_available() or simulated.is_supported()) else [runs_on_a_gpu]
    checks = {title: check for title, check in CHECKS.items() if check not in skipped}
    toy = ToyFit(tree, load_pair(pair, DataFolder.at(grid.data), rows.resize(pair)))
    return run_checks(toy, checks, (tree.row.augmentation or tree.row).found.file)


def print_checks(name: str, grid: Grid, console: Console) -> bool:
    """Whether all passed."""
    torch.set_num_threads(THREADS)
    faults = []
    for title, fault in check_row(name, grid, on_gpu=True):
        say(console, f"FAILED  {title}: {fault}" if fault else f"ok      {title}", "red" if fault else "")
        faults.append(fault)
    return not any(faults)
