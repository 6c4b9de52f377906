"""Time, memory, and the tables that show them. Memory outside Python's own is read from Linux's /proc."""

import ctypes
import gc
import re
import subprocess
import sys
import threading
import time
import tracemalloc
from contextlib import suppress
from pathlib import Path

import psutil

ENOUGH_SECONDS = 8  # a timing is the best of several, but none is begun after this long


def seconds(prepare, repeats=5):
    """The best time of the action that `prepare` returns. Preparing is not timed."""
    times, deadline = [], time.perf_counter() + ENOUGH_SECONDS
    while len(times) < repeats and time.perf_counter() < deadline:
        action = prepare()
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)


def allocated_mb(action):
    """The most that Python and NumPy held at once for the action."""
    tracemalloc.start()
    action()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def resident_mb(action):
    """How far the action raised this process's resident memory, plus the peaks of the processes that it started."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or the action would reuse what earlier ones freed
    Path("/proc/self/clear_refs").write_text("5")  # forgets the earlier peak
    before, children, done = _peak_mb("self"), {}, threading.Event()

    def watch():
        while not done.wait(0.01):
            for child in psutil.Process().children(recursive=True):
                with suppress(OSError, TypeError):  # it has just ended
                    children[child.pid] = _peak_mb(child.pid)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        action()
    finally:
        done.set()
        watcher.join()
    return _peak_mb("self") - before + sum(children.values())


def _peak_mb(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


def airwaytree(*words):
    subprocess.run([sys.executable, "-m", "airwaytree", *map(str, words)], check=True, stdout=subprocess.DEVNULL)


def print_growth(title, sizes, features, memory_mb):
    """A row a feature. `features` maps names to functions that take a size and return the action to measure."""

    def row(name, prepare):
        prepare(sizes[0])()  # so that imports and caches are warm
        costs = [(memory_mb(prepare(size)), seconds(lambda size=size: prepare(size))) for size in sizes]
        cells = {str(size): f"{time:.3f} s, {mb:.1f} MB" for size, (mb, time) in zip(sizes, costs, strict=True)}
        (usual_mb, usual_time), (large_mb, large_time) = costs[-2:]
        growth = f"{large_time / usual_time:.1f}, {large_mb / max(usual_mb, 1e-3):.1f}"
        return {"": name, **cells, "Last step's growth in time, memory": growth}

    print_table(title, (row(name, prepare) for name, prepare in features.items()))


def print_table(title, rows):
    """Markdown, a row at a time. Floats get one decimal."""
    print(f"\n### {title}\n")
    for number, row in enumerate(rows):
        if number == 0:
            print("| " + " | ".join(row) + " |\n" + "|---" * len(row) + "|")
        cells = (f"{value:.1f}" if isinstance(value, float) else str(value) for value in row.values())
        print("| " + " | ".join(cells) + " |", flush=True)
