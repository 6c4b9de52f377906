import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real masks and labelled trees, which cannot be shipped. Tests that need it skip without it."""
    folder = os.environ.get("AIRWAYTREE_DATA")
    if not folder:
        pytest.skip("set AIRWAYTREE_DATA to run the tests on real data")
    return Path(folder).resolve()
