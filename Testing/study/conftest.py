import pytest

from airwaytree.study import analyze_tree
from airwaytree.synthetic import synthetic_airways
from Testing.study.helpers import save_mask, save_tree, shallow_tree


@pytest.fixture(scope="session")
def trees():
    return [shallow_tree(seed) for seed in range(3)]


@pytest.fixture(scope="session")
def airways():
    return synthetic_airways()


@pytest.fixture(scope="session")
def analysis(airways):
    return analyze_tree(airways.tree)


@pytest.fixture(scope="session")
def mask(tmp_path_factory, trees):
    return save_mask(tmp_path_factory.mktemp("mask") / "scan.nii.gz", trees[0])


@pytest.fixture
def inputs(tmp_path, trees):
    """A folder with the trees a.json and b.json."""
    for name, tree in zip("ab", trees, strict=False):
        save_tree(tmp_path / "in" / f"{name}.json", tree)
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"
