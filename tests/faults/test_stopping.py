"""Signals, hangs, and a second command."""

import os
import signal
from pathlib import Path

import pytest

import bench
from bench.common.files import locked
from bench.execution.events import TOO_LARGE_ALONE
from tests.support import SHORT, cli, command, method_source, processes_in, run, wait_until, write

# Native code that never returns, and never lets another Python thread run.
STUCK = "os.mkdir('stuck') or __import__('ctypes').PyDLL(None).sleep(600)"


@pytest.mark.parametrize("stop", [pytest.param(signal.SIGINT, marks=pytest.mark.slow), signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_no_process_and_frees_its_folder(stop):
    write("methods/slow.py", method_source("slow", loss=STUCK))
    # A shell starts background jobs with Ctrl-C ignored, and children inherit that.
    hear_ctrl_c = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with command("run", "--methods", "slow", *SHORT, start_new_session=True, **hear_ctrl_c) as process:
        try:
            wait_until(Path("stuck").exists)
            assert [run.status for run in bench.load("out").runs] == ["running"]
            with pytest.raises(bench.BenchError, match=f"process {process.pid}"):
                run(methods="edl")
            process.send_signal(stop)
            wait_until(lambda: not processes_in(process.pid), 10)
            output, _ = process.communicate()
        finally:
            process.kill()
    assert [run.status for run in bench.load("out").runs] == ["missing"]
    with locked(Path("out")):
        pass
    if stop != signal.SIGKILL:
        assert process.returncode == 130
        assert "run the same command to resume" in output


@pytest.mark.slow
def test_status_and_report_work_during_a_run():
    write("methods/slow.py", method_source("slow", loss=STUCK))
    with command("run", "--methods", "edl,slow", "--workers", 1, *SHORT) as process:
        try:
            wait_until(Path("stuck").exists)
            assert "1 done, 1 running" in cli("status", "out")[1]
            status, output = cli("report", "out", "--sections", "poster")
        finally:
            process.kill()
    assert status == 0
    assert "slow, seed 0: running." in output


def test_a_second_command_waits_for_the_data_folder_and_says_for_whom():
    Path("data/prepared").mkdir(parents=True)
    with locked(Path("data/prepared")):
        process = command("data", "info", "--pairs", "digits", "--data", "data", env={"PYTHONUNBUFFERED": "1"})
        waiting = next(line for line in process.stdout if "in use" in line)
    assert str(os.getpid()) in waiting
    assert "5 classes" in process.communicate()[0]


def test_a_timeout_ends_a_hang_and_nothing_else():
    write("methods/slow.py", method_source("slow", loss=STUCK))
    hung, sound = run(methods="slow,edl", job_timeout="6s", workers=2).runs
    assert (hung.status, sound.status) == ("failed", "done")
    assert "--job-timeout (6.0 s)" in hung.reason


def test_a_device_that_runs_out_of_memory_gets_fewer_jobs(capsys):
    # A folder stands for a card that has room for one job.
    top = """
def on_the_card(loss):
    try:
        os.mkdir("card")
    except FileExistsError:
        open("crowded", "w").close()
        raise torch.cuda.OutOfMemoryError from None
    while not os.path.exists("crowded"):
        time.sleep(0.01)
    os.rmdir("card")
    return loss

def too_large():
    raise torch.cuda.OutOfMemoryError
"""
    write("methods/big.py", method_source("big", loss="on_the_card(cross_entropy(net(batch.x), batch.y))", top=top))
    write("methods/huge.py", method_source("huge", loss="too_large()", top=top))
    assert [each.status for each in run(methods="big", seeds=2, workers=2, quiet=False).runs] == ["done"] * 2
    assert "1 job " in capsys.readouterr().out
    (huge,) = run(methods="huge", workers=4, out="other").runs
    assert huge.reason.endswith(TOO_LARGE_ALONE)


def test_a_run_stops_when_its_folder_is_renamed():
    write("methods/mover.py", method_source("mover", loss="os.rename('out', 'moved') or time.sleep(600)"))
    with pytest.raises(bench.BenchError, match="--out"):
        run(methods="mover")
    assert [run.status for run in bench.load("moved").runs] == ["missing"]


def test_a_talkative_jobs_log_keeps_its_ends_and_its_failure_its_cause():
    loss = "print('x' * 20_000_000) or net.load_state_dict({})"
    write("methods/chatty.py", method_source("chatty", loss=loss))
    (failed,) = run(methods="chatty").runs
    log = Path("out", failed.failure.log).read_text()
    assert len(log) < 1 << 20
    assert log.startswith("train chatty")
    assert all("for LeNet:" in each and "Missing key(s)" in each for each in (log, failed.reason))
