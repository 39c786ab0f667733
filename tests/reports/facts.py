"""The typed notes and findings of a report, so that a test can assert what they state."""

from bench.core.blocks import Note, Table, Text
from bench.plugins.registry import Registry
from bench.reporting.sections import reports_in


def blocks_of(results, section):
    return list(reports_in(Registry())[section].plugin().build(results))


def stated(results, section, kind):
    """The facts of each note or finding of this kind."""
    blocks = blocks_of(results, section)
    texts = [note for block in blocks if isinstance(block, Table) for note in block.notes]
    texts += [block.text for block in blocks if isinstance(block, Text)]
    return [each.facts for each in texts if isinstance(each, Note) and each.kind == kind]


def leader_in(results, metric):
    return next(each for each in stated(results, "findings", "leader") if each["metric"] == metric)
