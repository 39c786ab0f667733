import signal
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from bench.common.checksums import file_hash
from bench.common.errors import BenchError
from bench.data.download import download
from bench.data.sources import SOURCES
from tests.data.server import Reply
from tests.support import run

CHUNK = 1 << 16
CONTENT = b"abc"
MD5 = "900150983cd24fb0d6963f7d28e17f72"  # From RFC 1321's test suite.
PAGE = Reply(b"\n<!DOCTYPE html><html><body>Please sign in</body></html>")


def test_md5_of_a_file_is_the_published_one(tmp_path):
    (tmp_path / "file").write_bytes(CONTENT)
    assert file_hash(tmp_path / "file", "md5") == MD5


def test_the_first_mirror_that_has_the_file_is_used(server, tmp_path):
    replies = {"a": Reply(status=403), "b": PAGE, "c": Reply(CONTENT), "d": Reply(CONTENT)}
    target = tmp_path / "new" / "set.zip"
    download([server.offer(path, reply) for path, reply in replies.items()], target, MD5)
    assert target.read_bytes() == CONTENT
    assert server.requests == ["a", "b", "c"]
    assert list(target.parent.iterdir()) == [target]


def test_a_redirect_is_followed(server, tmp_path):
    moved = Reply(status=302, location=server.offer("new", Reply(CONTENT)))
    download([server.offer("old", moved)], tmp_path / "set.zip", MD5)
    assert (tmp_path / "set.zip").read_bytes() == CONTENT


def test_a_download_is_as_readable_as_any_new_file(server, tmp_path):
    download([server.offer("a", Reply(CONTENT))], tmp_path / "set.zip", MD5)
    (tmp_path / "plain").touch()
    assert (tmp_path / "set.zip").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_when_all_mirrors_fail_one_error_gives_each_cause_and_the_way_out(server, tmp_path):
    causes = {
        server.offer("forbidden", Reply(status=403)): "403 Client Error: Forbidden",
        server.offer("page", PAGE): "MD5",
        server.offer("other", Reply(b"a")): "MD5",
        server.offer("short", Reply(b"ab", length=3)): "IncompleteRead(2 bytes read, 1 more expected)",
    }
    with pytest.raises(BenchError) as caught:
        download(list(causes), tmp_path / "set.zip", MD5)
    _, *attempts, way_out = str(caught.value).splitlines()
    assert all(url in line and cause in line for line, (url, cause) in zip(attempts, causes.items(), strict=True))
    assert f"at {tmp_path / 'set.zip'} by hand" in way_out
    assert "--data" in way_out
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("reply", [Reply(silent=True), Reply(b"ab", length=3, stalls=True)], ids=["start", "midway"])
def test_a_stalled_server_times_out(server, tmp_path, reply, monkeypatch):
    monkeypatch.setattr("bench.data.download.TIMEOUT", 0.1)
    with pytest.raises(BenchError, match=r"0\.1 s"):
        download([server.offer("a", reply)], tmp_path / "set.zip", MD5)
    assert not list(tmp_path.iterdir())


def test_a_refused_connection_and_a_cut_body_leave_nothing_in_the_next_mirrors_file(server, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        urls = [
            f"http://127.0.0.1:{deaf.getsockname()[1]}/",
            server.offer("cut", Reply(bytes(CHUNK + 1), length=2 * CHUNK)),
            server.offer("good", Reply(CONTENT)),
        ]
        download(urls, tmp_path / "set.zip", MD5)
    assert (tmp_path / "set.zip").read_bytes() == CONTENT


def test_a_folder_that_cannot_be_written_is_not_blamed_on_the_mirror(server, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(BenchError, match=r"cannot write .*set\.zip.*--data"):
        download([server.offer("a", Reply(CONTENT))], tmp_path / "file" / "set.zip", MD5)
    assert not server.requests


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_a_process_stopped_in_mid_transfer_leaves_nothing_once_the_file_is_fetched(server, tmp_path, name):
    url = server.offer("a", Reply(bytes(3 * CHUNK), length=4 * CHUNK, stalls=True))
    script = (
        "import pathlib, signal, sys; from bench.data.download import download;"
        # A shell starts its background jobs with Ctrl-C ignored.
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "download([sys.argv[1]], pathlib.Path(sys.argv[2]), '')"
    )
    command = [sys.executable, "-c", script, url, tmp_path / "set.zip"]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], stderr=subprocess.DEVNULL) as process:
        assert server.stalled.wait(30)
        process.send_signal(signal.Signals[name])
    assert process.returncode == -signal.Signals[name]
    assert not (tmp_path / "set.zip").exists()
    download([server.offer("b", Reply(CONTENT))], tmp_path / "set.zip", MD5)
    assert list(tmp_path.iterdir()) == [tmp_path / "set.zip"]


def test_ctrl_c_just_before_the_rename_leaves_no_file(server, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        download([server.offer("a", Reply(CONTENT))], tmp_path / "set.zip", MD5)
    assert not list(tmp_path.iterdir())


def test_a_mirror_that_fails_once_is_tried_again(server, tmp_path, monkeypatch):
    monkeypatch.setattr("bench.data.download.RETRIES", 1)
    download([server.offer("a", Reply(status=503, then=Reply(CONTENT)))], tmp_path / "set.zip", MD5)
    assert (server.requests, (tmp_path / "set.zip").read_bytes()) == (["a", "a"], CONTENT)


def test_a_terminal_shows_a_progress_bar(server, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    download([server.offer("a", Reply(CONTENT))], tmp_path / "set.zip", MD5)
    assert "100%" in capsys.readouterr().err


def test_a_dead_host_costs_only_the_pairs_that_need_it(server, monkeypatch):
    origin = {"train_32x32.mat": (MD5, [server.url])}
    monkeypatch.setitem(SOURCES, "svhn", replace(SOURCES["svhn"], origin=lambda: origin))
    with pytest.warns(UserWarning, match=r"(?s)svhn-cifar10: could not download.*404"):
        results = run(methods="ordinary", pairs="svhn-cifar10,digits")
    assert [(each.spec.pair, each.status) for each in results.runs] == [("digits", "done")]
    with pytest.raises(BenchError, match="could not download"):
        run(methods="ordinary", pairs="svhn-cifar10")
