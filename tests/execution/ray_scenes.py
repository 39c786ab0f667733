"""Plays scenes on two real Ray nodes, and prints what happened as JSON. `test_ray.py` starts it in a namespace.

Ray looks for cloud metadata and a public DNS server as it starts, so this refuses to run where there is a network.
"""

import fcntl
import json
import os
import shlex
import signal
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

SIOCSIFFLAGS, UP_AND_RUNNING = 0x8914, 0x41


def start(address, name, *options, verb=("-m", "bench", "run", "--sections=poster")):
    """The command works in a file system that the nodes cannot see. Its folder is copied out at the end."""
    Path(f"private-{name}").mkdir()
    line = shlex.join([sys.executable, *verb, "--ray", address, "--tracking=none"])
    script = (
        f"mount -t tmpfs tmpfs private-{name} && cp -r project/. private-{name} && cd private-{name} || exit 99; "
        f"{line} --data data --out out {shlex.join(options)} > ../{name}.log 2>&1; "
        f"status=$?; cp -r out ../{name} 2> /dev/null; exit $status"
    )
    return subprocess.Popen(["unshare", "--mount", "bash", "-c", script], env=os.environ | {"PYTHONUNBUFFERED": "1"})


def wait_for(condition, process):
    while process.poll() is None and not condition():
        time.sleep(0.05)


def main():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "there is a network here"
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH14x", b"lo", UP_AND_RUNNING))
    from ray.cluster_utils import Cluster

    size = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 200 << 20}
    cluster = Cluster(initialize_head=True, head_node_args=size | {"include_dashboard": False})
    second, address, statuses = cluster.add_node(**size), cluster.address, {}
    statuses["gpu"] = start(address, "gpu", "--devices=cuda").wait()
    statuses["closed"] = start("127.0.0.1:1", "closed").wait()
    statuses["plugins"] = start(address, "plugins", "--methods=mine,bad,ensembles", "--seeds=2", "--epochs=2").wait()
    statuses["tune"] = start(
        address, "tune", "--methods=mine", "--trials=3", "--epochs=1", verb=["-m", "bench", "tune"]
    ).wait()
    statuses["class"] = start(address, "class", verb=["script.py"]).wait()

    demo = start(address, "demo", "--methods", sys.argv[1])
    log = Path("demo.log")
    wait_for(lambda: log.exists() and "[8/" in log.read_text(), demo)
    training = f"bench-*-{second.node_id[:12]}/*/logs/train-*"
    wait_for(lambda: any(Path(os.environ["TMPDIR"]).glob(training)), demo)
    # The raylet alone, which is the death that Ray is slowest to see.
    os.kill(second.all_processes["raylet"][0].process.pid, signal.SIGKILL)
    cluster.add_node(**size, wait=False)
    statuses["demo"] = demo.wait()
    print(json.dumps(statuses), flush=True)
    # The namespace ends with this process, and takes the cluster with it.
    os._exit(0)


if __name__ == "__main__":
    main()
