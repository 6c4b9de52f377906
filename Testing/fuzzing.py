"""What every reader's fuzz test asks: a result or a clear refusal, in bounded time and memory."""

import copy
import signal
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest
from hypothesis import strategies as st

from airwaytree import InputError

MOST_CPU_SECONDS = 10  # against a hang, not a measure of speed
MOST_BYTES = 1_000_000_000
ODD_VALUES = [None, True, 0, -1, 11, 2.5, 10**400, 1e308, "", "x\ny", "nan", "٣", [], [[]], [1, 2, 3], {}, {"id": 1}]
NUMBERS = st.floats() | st.integers() | st.floats(0, 1) | st.just(10**400)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | NUMBERS | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=8,
)


def capped():
    return _capped_on_linux() if sys.platform == "linux" else nullcontext()


@contextmanager
def _capped_on_linux():
    import resource

    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    limits = resource.getrlimit(resource.RLIMIT_AS)
    handler = signal.signal(signal.SIGPROF, lambda *_: pytest.fail(f"still reading after {MOST_CPU_SECONDS} s"))
    resource.setrlimit(resource.RLIMIT_AS, (in_use + MOST_BYTES, limits[1]))
    signal.setitimer(signal.ITIMER_PROF, MOST_CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_AS, limits)
        signal.signal(signal.SIGPROF, handler)


def read_or_refuse(read, path):
    """What `read` makes of the file, or None if it refuses it in one line that names the file."""
    try:
        with capped():
            return read(path)
    except InputError as error:
        assert path.name in str(error) and "\n" not in str(error)
        return None


def with_odd_values(document, rng):
    """A copy of a JSON document with one or two of its values, at any depth, replaced."""
    document = copy.deepcopy(document)
    for _ in range(rng.integers(1, 3)):
        places = list(_places(document))
        holder, key = places[rng.integers(len(places))]
        holder[key] = copy.deepcopy(ODD_VALUES[rng.integers(len(ODD_VALUES))])
    return document


def _places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from _places(inner)
