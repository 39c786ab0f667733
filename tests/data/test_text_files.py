"""Which texts a file holds, and which are near-copies. Nothing here needs an encoder."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bench import BenchError
from bench.common import limits
from bench.data.folder import DataFolder
from bench.data.kinds.texts.copies import among_texts
from bench.data.kinds.texts.files import further_chunks
from bench.data.kinds.texts.reader import TextReader
from bench.data.own.listing import EncoderChoice, OwnData
from bench.data.own.roles import ColumnRoles
from bench.data.pairs import downloads_for
from bench.data.sets import SetCache
from bench.data.text_pairs import as_own_data
from bench.plugins.registry import Registry
from tests.data.server import Reply
from tests.support import planned

TEXTS = ["Hello, world; again", 'She said "no"', "two\nlines,\nor three", "NA", "007", "=1+1", "你好 🙂", "", "text"]
TABLE = pd.DataFrame({"ticket_id": range(len(TEXTS)), "message": TEXTS, "label": "a"})


def texts_in(name, content=None, column="text"):
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    chunks = further_chunks(Path(name), column, ColumnRoles(), labelled=False, lenient=False, warn=len)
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
    assert texts_in("a.txt", "Text, call me\nok, fine") == ["Text, call me", "ok, fine"]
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


@pytest.mark.parametrize("content", ["ham\tsee you\nspam\twin, now\nham\tok", 'see you\n"win, now"\nok'])
def test_a_file_without_a_header_may_have_the_target_or_lack_it(content):
    Path("a.csv").write_text(content)
    chunks = further_chunks(
        Path("a.csv"), "text", ColumnRoles(columns=["label", "text"]), labelled=False, lenient=True, warn=len
    )
    assert [text for each in chunks for text in each.texts] == ["see you", "win, now", "ok"]


def test_the_limit_counts_rows_and_not_their_lines(monkeypatch):
    monkeypatch.setattr(limits, "SAMPLES", 3)
    assert texts_in("a.csv", "text\n" + '"a\nb\nc"\n' * 3) == ["a\nb\nc"] * 3
    with pytest.raises(BenchError, match="over 3 rows"):
        texts_in("a.csv", "text\n" + '"a\nb\nc"\n' * 4)


def test_a_text_past_the_limit_is_refused_before_any_encoder_is_read():
    pd.DataFrame({"text": ["short", "x" * (limits.TEXT_CHARACTERS + 1)], "label": ["a", "b"]}).to_csv(
        "a.csv", index=False
    )
    with pytest.raises(BenchError, match=r"line 3.*1,000,001"):
        TextReader(OwnData(Path("a.csv"), encoder=EncoderChoice("hf/no/such-model")), SetCache(Path("cache")))
    with pytest.raises(BenchError, match="xxx"):
        TextReader(OwnData(Path("a.csv"), roles=ColumnRoles("text")), SetCache(Path("cache")))


def test_a_pair_is_downloaded_once_and_holds_out_a_quarter_of_its_intents(server):
    published = pd.DataFrame({"text": [f"query,\n{n}" for n in range(40)], "category": np.resize(list("abcdefgh"), 40)})
    contents = {
        "train.csv": published[:24].to_csv(index=False).encode(),
        "test.csv": published[24:].to_csv(index=False).encode(),
    }
    files = {name: (server.offer(name, Reply(each)), hashlib.md5(each).hexdigest()) for name, each in contents.items()}
    pair, folder = (
        type("Small", (Registry().pairs["banking77"].plugin,), {"files": files}),
        DataFolder(Path("data"), len),
    )
    assert len(downloads_for(pair, folder)) == 2
    own = [as_own_data(pair, folder) for _ in range(2)][1]
    known, tested, chosen_by = map(pd.read_csv, (own.path, *own.ood, own.val_ood))
    assert (server.requests, downloads_for(pair, folder)) == (list(files), [])
    assert (known.label.nunique(), set(tested.label), tested.label.nunique()) == (6, set(chosen_by.label), 2)
    assert {*known[known.split == "test"].text, *tested.text} == set(published.text[24:])
    Path("data/banking77/test.csv").write_text("edited")
    with pytest.raises(BenchError, match=r"test\.csv"):
        as_own_data(pair, folder)


def test_a_dry_run_downloads_no_pair():
    assert not planned("text", data="data").jobs
    assert not list(Path().glob("data/*/*"))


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
