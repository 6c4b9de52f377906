"""airwaytree export: a case's tree as GraphML or VTK polydata, or its segmentations as DICOM SEG, STL or OBJ."""

from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from pathlib import Path

from airwaytree.cli.console import tell
from airwaytree.errors import InputError
from airwaytree.images import IMAGE_SUFFIXES
from airwaytree.morphometry import measure_branches
from airwaytree.study import exporting
from airwaytree.study.folder import tree_or_file
from airwaytree.study.guard import check_suffix, guarded
from airwaytree.study.loading import read_corrected_tree
from airwaytree.tree import write_graphml, write_polydata

TREE_WRITERS = {".graphml": write_graphml, ".vtp": write_polydata}
SUFFIXES = (*TREE_WRITERS, *exporting.SUFFIXES)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("tree", type=Path, metavar="CASE", help="a case's folder from `analyze`, or for a tree's formats a tree .json")
    add("--out", type=Path, required=True, metavar="FILE", help=f"the file to write: {', '.join(SUFFIXES)}")
    add("--part", choices=exporting.PARTS, help="what a .dcm (default: both), .stl or .obj (default: airways) holds")
    add("--ct", type=Path, metavar="DICOM", help="the series that a .dcm refers to (default: the case's own CT)")


def run(arguments: Namespace) -> None:
    check_suffix(arguments.out, *SUFFIXES)
    if arguments.tree.name.lower().endswith(IMAGE_SUFFIXES):
        raise InputError(f"{arguments.tree.name} is a mask or a CT. Run analyze on it, and export the case's folder.")
    if write := TREE_WRITERS.get(arguments.out.suffix.lower()):
        if arguments.part == exporting.LUNGS:
            raise InputError(f"{arguments.out.name} can hold only the tree. Write lung segments as .dcm, .stl or .obj.")
        if write is write_polydata and not find_spec("vtkmodules"):
            raise InputError(f"Writing {arguments.out.name} needs VTK. Install it with: pip install vtk")
        with guarded([arguments.out], [arguments.tree]):
            stored, notes = read_corrected_tree(tree_or_file(arguments.tree))
            tell(notes)
            write(arguments.out, stored.tree, stored.columns | measure_branches(stored.tree).table(stored.tree))
    else:
        exporting.export_case(arguments.tree, arguments.out, arguments.part, arguments.ct)
    print(f"Wrote {arguments.out}")
