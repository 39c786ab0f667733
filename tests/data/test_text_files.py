"""Which texts a file holds, and which are near-copies. Nothing here needs an encoder."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bench import BenchError
from bench.data.kinds.texts.copies import among_texts
from bench.data.kinds.texts.files import further_chunks
from bench.data.own.roles import ColumnRoles

TEXTS = ["Hello, world; again", 'She said "no"', "two\nlines,\nor three", "NA", "007", "=1+1", "你好 🙂", "", "text"]
TABLE = pd.DataFrame({"ticket_id": range(len(TEXTS)), "message": TEXTS, "label": "a"})


def texts_in(name, content=None, column="text"):
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    chunks = further_chunks(Path(name), column, ColumnRoles(), labelled=False, lenient=False)
    return [text for each in chunks for text in each.texts]


SAVED = {
    "a.csv": lambda name: TABLE.to_csv(name, lineterminator="\r\n", encoding="utf-8-sig", index=False),
    "a.csv.gz": lambda name: TABLE.to_csv(name, sep=";", index=False),
    "a.txt": lambda name: TABLE.to_csv(name, sep="\t", encoding="utf-16", index=False),
    "a.parquet": TABLE.to_parquet,
    "a.jsonl": lambda name: TABLE.to_json(name, orient="records", lines=True),
    "indexed.csv": TABLE.to_csv,
}


@pytest.mark.parametrize("name", SAVED)
def test_texts_stay_as_they_were_written(name):
    SAVED[name](name)
    assert texts_in(name, column="message") == TEXTS
    if name != "a.txt":
        assert texts_in(name) == TEXTS


def test_a_text_file_has_a_text_on_each_line():
    assert texts_in("a.txt", '"Why, though?\r\n\r\nthe text, it said\nx\u2028y\n') == [
        '"Why, though?',
        "the text, it said",
        "x\u2028y",
    ]
    assert texts_in("a.txt", "Text\nyes, please\nno") == ["yes, please", "no"]


@pytest.mark.parametrize("rows", [['"I love it', "so so", 'the 12" one'], ['"Never again', 'he said "hi"', "fine"]])
def test_a_quote_that_nothing_closes_swallows_no_row(rows):
    assert texts_in("a.tsv", "text\tlabel\n" + "".join(f"{each}\ta\n" for each in rows)) == rows
    with pytest.raises(BenchError, match="line 3"):
        texts_in("a.csv", f'text,label\n"one, two",a\n{rows[0]},a\nhe said "hi" to me,b\n')


@pytest.mark.parametrize(
    "content", ["subject,body\na,b\n", "where is my card\nhow do I pay\n", "text,label\nyes, please,a\n"]
)
def test_a_table_that_leaves_the_text_open_is_refused(content):
    with pytest.raises(BenchError, match=r"a\.csv"):
        texts_in("a.csv", content)


def test_near_copies_share_most_of_their_wording():
    letter = (
        "Dear team, my parcel with the number {} has still not arrived, and nobody answers the phone. Please help me."
    )
    texts = [
        letter.format(17),
        "Thanks!",
        "set an alarm for 5 am",
        letter.format(42),
        "thanks",
        "set an alarm for 6 pm",
        "?",
        "!",
    ]
    assert np.unique(among_texts(texts), return_index=True, return_inverse=True)[2].tolist() == [0, 1, 2, 0, 1, 3, 4, 5]
