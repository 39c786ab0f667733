import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from bench.core.errors import BenchError
from bench.data.download import CHUNK, download, md5_of
from tests.data.server import Reply

CONTENT = b"abc"
MD5 = "900150983cd24fb0d6963f7d28e17f72"  # From RFC 1321's test suite.
PAGE = Reply(b"\n<!DOCTYPE html><html><body>Please sign in</body></html>")


def test_md5_of_a_file_is_the_published_one(tmp_path):
    (tmp_path / "file").write_bytes(CONTENT)
    assert md5_of(tmp_path / "file") == MD5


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
        server.offer("forbidden", Reply(status=403)): "HTTP 403 Forbidden",
        server.offer("page", PAGE): "sent a web page instead of the file",
        server.offer("other", Reply(b"a")): "sent a different file (MD5 0cc175b9c0f1b6a831c399e269772661)",
        server.offer("short", Reply(b"ab", length=3)): "the connection closed after 2 of 3 bytes",
    }
    with pytest.raises(BenchError) as caught:
        download(list(causes), tmp_path / "set.zip", MD5)
    _, *attempts, way_out = str(caught.value).splitlines()
    assert attempts == [f"  {url}: {cause}" for url, cause in causes.items()]
    assert f"at {tmp_path / 'set.zip'} by hand" in way_out
    assert "--data" in way_out
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("reply", [Reply(silent=True), Reply(b"ab", length=3, stalls=True)], ids=["start", "midway"])
def test_a_stalled_server_times_out(server, tmp_path, reply):
    with pytest.raises(BenchError, match=r"no answer for 0\.1 s"):
        download([server.offer("a", reply)], tmp_path / "set.zip", MD5, timeout=0.1)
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
def test_a_process_stopped_in_mid_transfer_leaves_no_file(server, tmp_path, name):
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
    assert not list(tmp_path.iterdir())


def test_ctrl_c_just_before_the_rename_leaves_no_file(server, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        download([server.offer("a", Reply(CONTENT))], tmp_path / "set.zip", MD5)
    assert not list(tmp_path.iterdir())
