"""The one tree type, users' corrections to it, and its files."""

from airwaytree.tree.carina import with_carina
from airwaytree.tree.corrections import Corrected, Correction, apply_corrections
from airwaytree.tree.export import to_networkx, to_polydata, write_graphml, write_polydata
from airwaytree.tree.files import StoredTree, is_tree_file, read_stored_tree, read_tree, write_tree
from airwaytree.tree.tree import Note, Tree

__all__ = [
    "Corrected",
    "Correction",
    "Note",
    "StoredTree",
    "Tree",
    "apply_corrections",
    "is_tree_file",
    "read_stored_tree",
    "read_tree",
    "to_networkx",
    "to_polydata",
    "with_carina",
    "write_graphml",
    "write_polydata",
    "write_tree",
]
