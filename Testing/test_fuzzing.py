"""The caps on the fuzz tests do stop a reader that runs away."""

import itertools
import sys

import pytest

from Testing import fuzzing

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")


def test_a_reader_that_never_ends_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(fuzzing, "MOST_CPU_SECONDS", 0.05)
    with pytest.raises(pytest.fail.Exception, match="still reading"):
        fuzzing.read_or_refuse(lambda path: [n for n in itertools.count() if n < 0], tmp_path)


def test_a_reader_that_takes_too_much_memory_fails(tmp_path):
    with pytest.raises(MemoryError):
        fuzzing.read_or_refuse(lambda path: bytes(2 * fuzzing.MOST_BYTES), tmp_path)
