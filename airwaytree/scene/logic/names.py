"""The logic of AirwayAtlasLabeling."""

import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from airwaytree.errors import InputError
from airwaytree.labeling.nomenclature import parse
from airwaytree.scene.branches import Branch, index_of, whole_bronchus
from airwaytree.scene.display import nodes, views
from airwaytree.scene.display.names import draw_centerline, draw_route
from airwaytree.scene.display.tubes import NAME_COLOURINGS, draw_highlight
from airwaytree.scene.i18n import tr as _
from airwaytree.scene.inputs import Inputs
from airwaytree.scene.jobs import Job
from airwaytree.scene.logic.base import Choose, Nodes, TreeLogic, stale_message
from airwaytree.storage import replacing
from airwaytree.study import Analysis, Route
from airwaytree.tree import Correction


class NamesLogic(TreeLogic):
    group = "names"
    colourings = NAME_COLOURINGS

    def process(
        self,
        node: Any,
        segmentId: str | None = None,
        *,
        atlas: str | Path | None = None,
        method: str = "default",
        orientation: str = "header",
        height_cm: float | None = None,
        root: Any = None,
        lungs: Any = None,
        lungSegmentId: str | None = None,
    ) -> Nodes:
        """Extract the tree, unless that has been done, and name its bronchi. Blocks, and returns the nodes by role.

        node: a segmentation, a labelmap, or a volume that holds a mask.
        segmentId: a segment's ID or name, or a volume's labels ("2-5,7"). By default the airway is recognised.
        atlas: an atlas file. By default, the bundled one.
        method: "default" or "paper".
        orientation: "header", "anatomy" where the header is wrong, or "situs-inversus".
        height_cm: the subject's height.
        root: a point list, whose last point is at the top of the trachea.
        lungs, lungSegmentId: a mask of the lungs, for the airway-to-lung ratio.

        Raises InputError for bad input, and then leaves the scene as it was.
        """
        inputs = Inputs(node, segmentId, root, lungs, lungSegmentId)
        return self._process(inputs, self.choosing(atlas, method, orientation, height_cm))

    def choosing(self, atlas: str | Path | None, method: str, orientation: str, height_cm: float | None) -> Choose:
        path = Path(atlas).resolve() if atlas else None
        return lambda choices: replace(
            choices,
            atlas=str(path) if path else None,
            atlas_time=path.stat().st_mtime if path and path.exists() else None,
            method=method,
            orientation=orientation,
            height_cm=height_cm,
        )

    def rename(self, node: Any, branch: Branch, name: str) -> Nodes:
        """Pin a name to a branch, and name the rest again. `branch` is its present name, or its number."""
        analysis = self.analysis(node)
        return self._correct(node, Correction.at(analysis.tree, index_of(analysis, branch), "name", parse(name)))

    def swap(self, node: Any, first: Branch, second: Branch) -> Nodes:
        """Pin each of two named branches with the other's name."""
        analysis = self.analysis(node)
        pair = [index_of(analysis, first), index_of(analysis, second)]
        names = [analysis.naming.names[branch] for branch in pair]
        if None in names or names[0] == names[1]:
            raise InputError(_("A swap needs two branches with different names. Use Rename for this one."))
        pins = zip(pair, reversed(names), strict=True)
        return self._correct(node, *(Correction.at(analysis.tree, branch, "name", name) for branch, name in pins))

    def delete(self, node: Any, branch: Branch) -> Nodes:
        """Take a false branch, and all beyond it, out of the tree."""
        analysis = self.analysis(node)
        index = index_of(analysis, branch)
        if index == 0:
            raise InputError(_("The trachea cannot be deleted. To start the tree elsewhere, place a root point."))
        # Earlier deletions may have joined several extracted branches into this one. All of them must go.
        first_part = int(np.flatnonzero(analysis.index == index)[0])
        return self._correct(node, Correction.at(analysis.extracted, first_part, "delete"))

    def undo(self, node: Any) -> Nodes:
        """Take back the last correction."""
        case = self.case(node)
        if not case.choices.steps:
            raise InputError(_("There is no correction to undo."))
        return self._show(case, case.packed, replace(case.choices, steps=case.choices.steps[:-1]), case.inputs)

    def highlight(self, node: Any, branch: Branch) -> Any:
        """Mark a branch in every view, and centre the slice views on it. Returns the marker's model."""
        case, analysis = self.case(node), self.analysis(node)
        index = index_of(analysis, branch)
        views.centre_slices(case.scene, analysis.tree.points_at([0.5])[index, 0].tolist())
        return draw_highlight(case, analysis.tree, whole_bronchus(analysis, index))

    def branch_at(self, node: Any, point: Any) -> int:
        """The number of the branch whose wall is nearest to an RAS point, in mm."""
        tree = self.analysis(node).tree
        distances = np.linalg.norm(tree.points - point, axis=1) - np.nan_to_num(tree.radii)
        return int(tree.ids[tree.point_branches[distances.argmin()]])

    def centerline(self, node: Any, branch: Branch) -> Any:
        """A markups curve along one bronchus, which follows later corrections."""
        return draw_centerline(self.case(node), self.analysis(node), branch)

    def route(self, node: Any, target: Any) -> tuple[Any, Route]:
        """The curve from the trachea towards a target (a point list's last point, or an RAS point), and its figures."""
        point = nodes.last_point(target) if hasattr(target, "GetID") else target
        return draw_route(self.case(node), self._current(node), point)

    def start_report(self, node: Any, path: str | Path) -> Job:
        """Start writing the case's HTML report. The job gives the path."""
        self._current(node)
        case = self.case(node)
        return Job("report", partial(_copy, path), tree=case.packed, choices=case.choices.to_text(), title=case.name)

    def start_adding_to_atlas(self, node: Any, path: str | Path) -> Job:
        """Start adding this case to an atlas file. A new file starts from the atlas in use. The job gives the path."""
        case, analysis = self.case(node), self._current(node)
        if analysis.naming.withheld or case.choices.orientation != "header":
            raise InputError(_("Only a named case in the usual orientation can be added to an atlas."))
        base = str(Path(path).resolve()) if Path(path).exists() else case.choices.atlas
        return Job("atlas", partial(_copy, path), tree=case.packed, choices=case.choices.to_text(), base=base)

    def _current(self, node: Any) -> Analysis:
        """For reports, routes and atlases, which must not describe an older segmentation."""
        if self.is_stale(node):
            raise InputError(stale_message())
        return self.analysis(node)

    def _correct(self, node: Any, *step: Correction) -> Nodes:
        case = self.case(node)
        return self._show(case, case.packed, replace(case.choices, steps=(*case.choices.steps, step)), case.inputs)


def _copy(path: str | Path, result: str) -> Path:
    with replacing(Path(path)) as scratch:
        shutil.copyfile(result, scratch)
    return Path(path)
