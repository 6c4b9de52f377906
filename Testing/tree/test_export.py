import json
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from airwaytree.cli.main import main
from airwaytree.tree import read_tree, to_networkx, write_graphml, write_polydata

STORED = Path(__file__).parent / "data" / "tree-v1.json"
AWKWARD = {'a"<b>': ["<&>\x00é", None, 3], "share": [1, 0.5, None]}


def test_networkx_has_an_edge_a_branch():
    graph = to_networkx(read_tree(STORED), {"name": ["Trachea", "RMB", None]})
    assert nx.is_arborescence(graph)
    assert nx.shortest_path_length(graph, "start", 12, weight="length_mm") == 46
    assert graph.edges[10, 11]["name"] == "RMB"
    assert graph.nodes[11] == {"x": 12, "y": 0, "z": -36}


def test_graphml_reads_back(tmp_path):
    write_graphml(tmp_path / "a.graphml", read_tree(STORED), AWKWARD)
    graph = nx.read_graphml(tmp_path / "a.graphml")
    assert graph.edges["start", "10"]['a"<b>'] == "<&> é"
    assert json.loads(graph.edges["10", "12"]["radii"]) == [5, 5, None]


def test_polydata_reads_back(tmp_path):
    xml = pytest.importorskip("vtkmodules.vtkIOXML")
    tree = read_tree(STORED)
    write_polydata(tmp_path / "a.vtp", tree, AWKWARD)
    reader = xml.vtkXMLPolyDataReader()
    reader.SetFileName(str(tmp_path / "a.vtp"))
    reader.Update()
    polydata = reader.GetOutput()
    line = polydata.GetCell(2).GetPoints()
    np.testing.assert_array_equal(
        [line.GetPoint(i) for i in range(line.GetNumberOfPoints())], tree.points[tree.span(2)]
    )
    assert polydata.GetCellData().GetArray("share").GetValue(1) == 0.5
    assert polydata.GetCellData().GetAbstractArray("a__b_").GetValue(0) == "<&> é"
    assert polydata.GetFieldData().GetAbstractArray("SPACE").GetValue(0) == "RAS"


def test_command(tmp_path, capsys):
    assert main(["export", str(STORED), "--out", str(tmp_path / "a.graphml")]) == 0
    assert nx.read_graphml(tmp_path / "a.graphml").edges["start", "10"]["diameter_mm"] == 17
    assert main(["export", str(STORED), "--out", str(tmp_path / "a.ply")]) == 1
    assert "a.ply should end in" in capsys.readouterr().err
    assert main(["export", "scan.nii.gz", "--out", str(tmp_path / "a.graphml")]) == 1
    assert "scan.nii.gz is a mask" in capsys.readouterr().err
