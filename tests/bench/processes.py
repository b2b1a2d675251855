"""The benchmark's own network and PID namespaces, and the processes inside them."""

from __future__ import annotations

import os
import resource
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Process:
    pid: int
    name: str
    rss_kb: int
    peak_kb: int
    anon_kb: int


def processes() -> Iterator[Process]:
    """Every live process in this PID namespace but the benchmark."""
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit() and name != "1"):
        with suppress(OSError, KeyError):  # it has exited, or is a zombie
            flags = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[6])
            lines = Path(f"/proc/{pid}/status").read_text().splitlines()
            status = dict(line.split(":", 1) for line in lines)
            rss, peak, anon = (int(status[k].split()[0]) for k in ("VmRSS", "VmHWM", "RssAnon"))
            if flags & 0x40:  # forked without exec: its pages are its parent's
                rss = peak = anon = 0
            yield Process(pid, status["Name"].strip(), rss, peak, anon)


def reap() -> None:
    """End whatever an agent left behind, and collect its CPU time."""
    if os.getpid() != 1:
        sys.exit("refusing to end processes outside a PID namespace of our own: call isolate()")
    with suppress(ChildProcessError):
        while True:
            for process in processes():
                with suppress(ProcessLookupError):
                    os.kill(process.pid, signal.SIGKILL)
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            time.sleep(0.01)


def cpu_s(pid: int) -> float:
    # What clock_getcpuclockid gives on Linux. Unlike /proc, it counts threads that have ended.
    return time.clock_gettime(~pid << 3 | 2)


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def isolate() -> None:
    if os.getpid() != 1:
        unshare = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
        os.execvp("unshare", [*unshare, sys.executable, *sys.argv])
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("refusing to run: this network namespace has more than loopback")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
