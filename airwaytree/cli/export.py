"""airwaytree export: a tree file as GraphML or VTK polydata."""

from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from pathlib import Path

from airwaytree.cli.console import tell
from airwaytree.errors import InputError
from airwaytree.images import IMAGE_SUFFIXES
from airwaytree.morphometry import measure_branches
from airwaytree.study.folder import tree_or_file
from airwaytree.study.guard import check_suffix, guarded
from airwaytree.study.loading import read_corrected_tree
from airwaytree.tree import write_graphml, write_polydata


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("tree", type=Path, metavar="TREE", help="a tree .json, or a case's folder from `analyze`")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a .graphml or .vtp file to write")


def run(arguments: Namespace) -> None:
    writers = {".graphml": write_graphml, ".vtp": write_polydata}
    check_suffix(arguments.out, *writers)
    write = writers[arguments.out.suffix.lower()]
    if write is write_polydata and not find_spec("vtkmodules"):
        raise InputError(f"Writing {arguments.out.name} needs VTK. Install it with: pip install vtk")
    if arguments.tree.name.lower().endswith(IMAGE_SUFFIXES):
        raise InputError(f"{arguments.tree.name} is a mask. Run analyze on it, and export the case's folder.")
    with guarded([arguments.out], [arguments.tree]):
        stored, notes = read_corrected_tree(tree_or_file(arguments.tree))
        tell(notes)
        write(arguments.out, stored.tree, stored.columns | measure_branches(stored.tree).table(stored.tree))
    print(f"Wrote {arguments.out}")
