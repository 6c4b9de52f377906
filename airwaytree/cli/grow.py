"""`airwaytree grow`: synthetic trees from a rule model."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from airwaytree import __version__
from airwaytree.cli import console
from airwaytree.errors import InputError
from airwaytree.growth import grow_tree
from airwaytree.growth.growing import PAPER_WEIGHTS
from airwaytree.growth.space import GrowthSpace
from airwaytree.images import rasterise, read_lungs, write_nifti
from airwaytree.rules import bundled_model, read_model
from airwaytree.storage import replacing
from airwaytree.study import analyze
from airwaytree.study.guard import guarded
from airwaytree.tree import write_tree

PICTURE = "grown.png"
MAX_TREES = 99_999
SPACING_MM = (0.25, 3.0)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="where to write trees/, and masks/ if asked for")
    add("--model", type=Path, metavar="FILE", help="a model.json (default: the bundled model)")
    add("--lung", type=Path, metavar="MASK", help="a mask of one lung or both (default: built-in lungs)")
    add("--count", type=int, default=1, metavar="N", help="how many trees (default: 1)")
    add("--seed", type=int, default=0, metavar="N", help="the same seed gives the same trees (default: 0)")
    add("--weights", type=float, nargs=4, default=PAPER_WEIGHTS, metavar="W", help="w1 to w4 (default: the paper's)")
    add("--noise", type=float, default=0.0, metavar="DEG", help="drift of the angles a generation (default: 0)")
    add("--paper", action="store_true", help="the paper's slim trees, with no fork steered towards the lobes")
    add("--mask", action="store_true", help="also draw each tree as a mask; forks that touch others are then pruned")
    add("--spacing", type=float, default=0.5, metavar="MM", help="the masks' voxel size (default: 0.5)")
    console.add_progress(parser)


def run(arguments: Namespace) -> None:
    _check(arguments)
    with guarded([arguments.out / PICTURE]):
        _grow(arguments)
        _draw(arguments.out / "trees" / "grown-00001.json", arguments.out / PICTURE)
    print(f"Synthetic trees written to {arguments.out}: {arguments.count}. {PICTURE} shows the first.")


def _draw(tree: Path, picture: Path) -> None:
    from airwaytree.report.picture import tree_figure  # Matplotlib is slow to import

    with replacing(picture) as scratch:
        tree_figure(analyze(tree)).savefig(scratch, dpi=120)


def _grow(arguments: Namespace) -> None:
    options = {"weights": arguments.weights, "noise": arguments.noise, "human": not arguments.paper}
    model = read_model(arguments.model) if arguments.model else bundled_model()
    space = GrowthSpace.of(read_lungs(arguments.lung) if arguments.lung else None)
    report = console.progress(arguments)
    for index in range(arguments.count):
        grown = grow_tree(model, space, [arguments.seed, index], **options)
        name = f"grown-{index + 1:05}"
        if arguments.mask:
            grown = grown.without_contacts()
            write_nifti(arguments.out / "masks" / f"{name}.nii.gz", rasterise(grown.tree, arguments.spacing))
        about = {key: getattr(arguments, key) for key in ("seed", "weights", "noise", "paper")}
        header = {"synthetic": {"software": f"airwaytree {__version__}", "index": index, **about}}
        write_tree(arguments.out / "trees" / f"{name}.json", grown.tree, grown.columns(), header=header)
        report(index + 1, arguments.count, name)


def _check(arguments: Namespace) -> None:
    if not 1 <= arguments.count <= MAX_TREES or arguments.seed < 0:
        raise InputError(f"--count must be from 1 to {MAX_TREES}, and --seed 0 or more.")
    if not SPACING_MM[0] <= arguments.spacing <= SPACING_MM[1]:
        raise InputError(f"--spacing must be from {SPACING_MM[0]:g} to {SPACING_MM[1]:g} mm.")
    for folder in (arguments.out / "trees", arguments.out / "masks"):
        if folder.exists() and any(folder.iterdir()):  # two runs' trees in one folder would be fitted as one cohort
            raise InputError(f"{folder} already holds files. Choose another --out, or move them.")
