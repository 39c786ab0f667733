"""The typed notes and findings of a report, so that a test can assert what they state."""

from bench.core.blocks import Note, Table, Text
from bench.plugins.registry import Registry
from bench.reporting.sections import reports_in


def blocks_of(results, section):
    return list(reports_in(Registry())[section].plugin().build(results))


def main_table(results, selection=None):
    """The cells' texts by the row's key, and then by the column's group and title."""
    table = next(each for each in blocks_of(results, "poster") if selection in (None, each.selection))
    columns = [(each.group, each.title) for each in table.columns[1:]]
    return {
        key: dict(zip(columns, (cell.text for cell in line[1:]), strict=True))
        for key, line in zip(table.keys, table.rows, strict=True)
    }


def stated(results, section, kind):
    """The facts of each note or finding of this kind."""
    blocks = blocks_of(results, section)
    texts = [note for block in blocks if isinstance(block, Table) for note in block.notes]
    texts += [block.text for block in blocks if isinstance(block, Text)]
    return [each.facts for each in texts if isinstance(each, Note) and each.kind == kind]


def leader_in(results, metric):
    return next(each for each in stated(results, "findings", "leader") if each["metric"] == metric)
