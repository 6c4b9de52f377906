"""The logic of AirwayAtlasLabeling."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from airwaytree.errors import InputError
from airwaytree.labeling.nomenclature import describe, parse
from airwaytree.scene import markups, views
from airwaytree.scene.colourings import NAME_COLOURINGS
from airwaytree.scene.i18n import tr as _
from airwaytree.scene.inputs import Inputs
from airwaytree.scene.jobs import Job
from airwaytree.scene.logic import Choose, Nodes, TreeLogic
from airwaytree.scene.name_results import stems
from airwaytree.scene.tubes import draw_highlight
from airwaytree.storage import replacing
from airwaytree.study import Analysis, Route, find_route
from airwaytree.tree import Correction, write_tree

Branch = int | str  # a number from a table's "branch" column, or the name that the branch has now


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
        """Extract the tree, unless that has been done, and name its bronchi. Returns the nodes."""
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
        """Pin a name to a branch, and name the rest again."""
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
        case = self.case(node)
        if not case.choices.steps:
            raise InputError(_("There is no correction to undo."))
        return self._show(case, case.packed, replace(case.choices, steps=case.choices.steps[:-1]), case.inputs)

    def highlight(self, node: Any, branch: Branch) -> Any:
        """Mark a branch in every view, and centre the slice views on it. Returns the marker's model."""
        case, analysis = self.case(node), self.analysis(node)
        index = index_of(analysis, branch)
        views.centre_slices(case.scene, analysis.tree.points_at([0.5])[index, 0].tolist())
        return draw_highlight(case, analysis.tree, _whole_bronchus(analysis, index))

    def branch_at(self, node: Any, point: Any) -> int:
        """The number of the branch whose wall is nearest to an RAS point."""
        tree = self.analysis(node).tree
        distances = np.linalg.norm(tree.points - point, axis=1) - np.nan_to_num(tree.radii)
        return int(tree.ids[tree.point_branches[distances.argmin()]])

    def centerline(self, node: Any, branch: Branch) -> Any:
        """A curve along one bronchus. It is a snapshot, which is removed when the tree or its names change."""
        case, analysis = self.case(node), self.analysis(node)
        tree, parts = analysis.tree, _whole_bronchus(analysis, index_of(analysis, branch))
        title = analysis.naming.names[parts[0]] or _("branch {number}").format(number=tree.ids[parts[0]])
        curve = case.result(f"names.curve.{tree.ids[parts[0]]}", markups.CURVE, title)
        markups.fill_curve(curve, np.vstack([tree.points[tree.span(part)] for part in parts]))
        return curve

    def route(self, node: Any, target: Any) -> tuple[Any, Route]:
        """The curve from the trachea towards a target (a point list's last point, or an RAS point), and its figures."""
        route = find_route(self.analysis(node), markups.last_point(target) if hasattr(target, "GetID") else target)
        if len(route.points) < 2:
            raise InputError(_("The target is nearest to the very top of the trachea, so there is no route."))
        curve = self.case(node).result("names.route", markups.CURVE, _("route"))
        markups.fill_curve(curve, route.points)
        curve.SetDescription("\n".join(route.summary()))
        return curve, route

    def save_report(self, node: Any, path: str | Path) -> None:
        from airwaytree.study import write_report

        case = self.case(node)
        write_report(path, self._current(node), case.name, case.choices.lung_volume_mm3)

    def add_to_atlas(self, node: Any, path: str | Path) -> Job:
        """Start adding this case to an atlas file. A new file starts from the atlas in use. The job gives the path."""
        analysis, choices, path = self._current(node), self.case(node).choices, Path(path).resolve()
        if analysis.naming.withheld or choices.orientation != "header":
            raise InputError(_("Only a named case in the usual orientation can be added to an atlas."))
        job = Job()
        tree_file, out = job.folder / "case.json", job.folder / "atlas.npz"
        write_tree(tree_file, analysis.tree, analysis.naming.columns())
        base = path if path.exists() else choices.atlas or "bundled"

        def finish() -> Path:
            with replacing(path) as scratch:
                shutil.copyfile(out, scratch)
            return path

        return job.start("airwaytree", ["atlas", tree_file, "--base", base, "--out", out, "--progress-lines"], finish)

    def _current(self, node: Any) -> Analysis:
        """For what leaves the scene, which must not describe an older segmentation."""
        if self.is_stale(node):
            raise InputError(_("The airways have changed since these results were made. Press Apply first."))
        return self.analysis(node)

    def _correct(self, node: Any, *step: Correction) -> Nodes:
        case = self.case(node)
        return self._show(case, case.packed, replace(case.choices, steps=(*case.choices.steps, step)), case.inputs)


def index_of(analysis: Analysis, branch: Branch) -> int:
    if isinstance(branch, str):
        matches = [stem for stem in stems(analysis) if analysis.naming.names[stem] == parse(branch)]
        if len(matches) != 1:
            message = _("{count} branches are named {name}. Choose one by its row or its number.")
            raise InputError(message.format(count=len(matches), name=describe(parse(branch))))
        return matches[0]
    if branch not in analysis.tree.ids:
        raise InputError(_("The tree has no branch number {number}.").format(number=branch))
    return int(np.flatnonzero(analysis.tree.ids == branch)[0])


def _whole_bronchus(analysis: Analysis, branch: int) -> list[int]:
    """A branch, and those that carry its name on past side branches."""
    names, parts = analysis.naming.names, [branch]
    while names[branch] and (same := [b for b in analysis.tree.children[parts[-1]] if names[b] == names[branch]]):
        parts.append(same[0])
    return parts
