"""One route's page: the tree with the route on it, the diameter along the way, and slices through the target."""

from itertools import groupby
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from scipy import ndimage

from airwaytree import __version__
from airwaytree.arrays import Floats, Vectors, unit
from airwaytree.labeling.nomenclature import BRONCHI, lineage
from airwaytree.planning import Route
from airwaytree.planning.segments import CODE_OF, lung_colour, territory_name
from airwaytree.planning.supply import TERRITORIES
from airwaytree.report.calibre import MARK
from airwaytree.report.pages import write_page
from airwaytree.report.picture import FAINT, FRONT, INK, LEFT, RIGHT, View, branch_colours
from airwaytree.report.shading import shade
from airwaytree.study.analysis import Analysis
from airwaytree.study.segmentation import territories

ROUTE, TARGET = "#0057e7", "#e6007e"
LUNG_WINDOW_HU = (-1350, 150)
SLICE_MM, CLOSE_UP_MM, SLICE_PIXELS = 170.0, 70.0, 420
_R, _A, _S = np.eye(3)
SLICES = (  # as radiologists read them; the letters are those at the left, right, top and bottom
    View("Axial", np.array([-_R, _A, -_S]), "RLAP"),
    View("Coronal", np.array([-_R, _S, _A]), "RLSI"),
    View("Sagittal", np.array([-_A, _S, -_R]), "APSI"),
)


def write_route_page(path: Path, analysis: Analysis, route: Route, case: str) -> None:
    tree, naming = analysis.tree, analysis.naming
    starts = np.append(0, np.cumsum(tree.lengths[route.branches]))
    steps = groupby(zip(route.branches, starts.tolist(), strict=False), key=lambda step: naming.names[step[0]])
    named = [(name, *next(own)) for name, own in steps if name]
    write_page(
        path,
        "route.html",
        case=case,
        route=route,
        lobe_name=route.place and route.place.lobe and territory_name(route.place.lobe),
        has_lungs=analysis.lung_segments is not None,
        has_ct=analysis.ct is not None,
        bronchi=[(BRONCHI[name], mm, _finite(analysis.branches.diameters[branch])) for name, branch, mm in named],
        picture=_tree_figure(analysis, route),
        profile=_profile_figure(route, [(name, mm) for name, _, mm in named]),
        slices=_slices_figure(analysis, route) if analysis.ct or route.place else None,
        version=__version__,
    )


def _finite(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _body_axes(analysis: Analysis) -> Floats:
    """Where the header was overruled by the anatomy, pictures are turned with it. Situs inversus is shown as it is."""
    return np.eye(3) if analysis.settings.orientation == "situs-inversus" else analysis.naming.axes


def _tree_figure(analysis: Analysis, route: Route) -> Figure:
    tree, body, codes = analysis.tree, _body_axes(analysis), territories(analysis)
    on_route = np.isin(np.arange(len(tree)), route.branches)
    colours = branch_colours(analysis)
    colours[~on_route] = 0.62 + 0.3 * colours[~on_route]
    size = max(float(np.ptp(tree.points, axis=0).max()), 40)
    from_side = RIGHT if body[0] @ (route.points[-1] - tree.ends[tree.carina]) > 0 else LEFT
    other_lung = [bool(code and code != "Trachea" and lineage(code)[1] not in route.names) for code in codes]
    figure = Figure(figsize=(11, 5.6), layout="constrained")
    for axes, view in zip(figure.subplots(1, 2, sharey=True), (FRONT, from_side), strict=True):
        shown = on_route | (view is FRONT) | ~tree.sum_from_root(np.array(other_lung) & ~on_route)
        turned = view.axes @ body
        image, extent = shade(tree, shown, colours, turned, size / 900)
        axes.imshow(image, origin="lower", extent=extent, interpolation="antialiased")
        _draw_route(axes, route, route.points @ turned[:2].T, route.target @ turned[:2].T)
        axes.use_sticky_edges = False
        axes.margins(0.04)
        axes.set_axis_off()
        if not analysis.naming.withheld:  # names are withheld when the directions are in doubt
            axes.set_title(view.title, fontsize=11, color=INK)
            for x, side in zip((-0.05, 1.05), view.sides, strict=True):
                axes.text(x, 0.7, side, transform=axes.transAxes, ha="center", fontsize=12, color=FAINT, weight="bold")
    return figure


def _draw_route(axes: Axes, route: Route, points: Floats, target: Floats) -> None:
    halo = [withStroke(linewidth=3.5, foreground="white")]
    axes.plot(*points.T, color=ROUTE, linewidth=1.8, path_effects=halo)
    for one in route.stenoses:
        axes.plot(*points[(one.from_mm <= route.arc_mm) & (route.arc_mm <= one.to_mm)].T, color=MARK, linewidth=4)
    axes.plot(*np.array([points[-1], target]).T, ":", color=TARGET, linewidth=1.5)
    axes.plot(*target, "o", color=TARGET, markersize=9, markeredgecolor="white")


def _profile_figure(route: Route, named: list[tuple[str, float]]) -> Figure | None:
    known = np.isfinite(route.diameters)
    if known.sum() < 2:
        return None
    figure = Figure(figsize=(11, 2.9), layout="constrained")
    axes, top = figure.subplots(), 1.2 * route.diameters[known].max()
    axes.plot(route.arc_mm[known], route.diameters[known], ":", color=INK, linewidth=0.8)  # across the forks
    axes.plot(route.arc_mm, route.diameters, color=INK)
    forks = [(str(number), turn.at_mm) for number, turn in enumerate(route.directions, len(named) + 1)]
    for label, mm in [*named, *forks]:
        axes.axvline(mm, color="#cbd2d9", linewidth=0.6, zorder=0)
        axes.text(mm, top, label, rotation=0 if label.isdigit() else 60, ha="center", va="bottom", fontsize=8.5)
    for one in route.stenoses:
        axes.axvspan(one.from_mm, one.to_mm, color=MARK, alpha=0.15, linewidth=0)
        label = f"Stenosis, {one.stenosis.area_reduction_percent:.0f}%"
        axes.text((one.from_mm + one.to_mm) / 2, 0.92 * top, label, ha="center", color=MARK, weight="bold", fontsize=9)
    axes.set(xlim=(0, None), ylim=(0, top), xlabel="Distance along the route (mm)", ylabel="Diameter (mm)")
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def _slices_figure(analysis: Analysis, route: Route) -> Figure:
    """Three slices through the target and, with a CT, close-ups of the last stretch below them."""
    rows = 2 if analysis.ct else 1
    figure = Figure(figsize=(11, 3.85 * rows), layout="constrained")
    panels, body = figure.subplots(rows, 3, squeeze=False), _body_axes(analysis)
    for axes, view in zip(panels[0], SLICES, strict=True):
        plane = view.axes @ body
        # Moved towards the lung's middle, so that the slice shows the way in and not the chest wall.
        inward = plane[:2] @ (route.points[np.searchsorted(route.arc_mm, 0.75 * route.length_mm)] - route.target)
        middle = route.target + inward.clip(-SLICE_MM / 4, SLICE_MM / 4) @ plane[:2]
        _draw_slice(axes, analysis, route, middle, plane, SLICE_MM, territories_too=True)
        if not analysis.naming.withheld:
            axes.set_title(view.title, fontsize=11, color=INK)
            for x, y, letter in zip((0.03, 0.97, 0.5, 0.5), (0.5, 0.5, 0.96, 0.04), view.sides, strict=True):
                _write(axes, x, y, letter, transform=axes.transAxes)
    if analysis.ct:
        end, onward = route.points[-1], route.target - route.points[-1]
        heading = end - route.points[np.searchsorted(route.arc_mm, route.length_mm - 15)]
        across = np.linalg.svd(np.array([heading, onward]))[2][2]  # square to both
        ahead = unit(heading) if heading.any() else np.linalg.svd(across[None])[2][1]
        along = np.array([ahead, np.cross(across, ahead), across])
        close_ups = {
            "The target, axial": (route.target, SLICES[0].axes @ body, CLOSE_UP_MM),
            "The route's end, axial": (end, SLICES[0].axes @ body, CLOSE_UP_MM),
            "Along the last airway and the target": (end + onward / 2, along, max(CLOSE_UP_MM, route.gap_mm + 30)),
        }
        for axes, (title, (middle, plane, width)) in zip(panels[1], close_ups.items(), strict=True):
            _draw_slice(axes, analysis, route, middle, plane, width, territories_too=False)
            axes.set_title(title.removesuffix(", axial") if analysis.naming.withheld else title, fontsize=11, color=INK)
    return figure


def _draw_slice(
    axes: Axes, analysis: Analysis, route: Route, middle: Vectors, plane: Vectors, width: float, territories_too: bool
) -> None:
    steps = np.linspace(-width / 2, width / 2, SLICE_PIXELS)
    points = middle + steps[None, :, None] * plane[0] + steps[:, None, None] * plane[1]
    placing = {"origin": "lower", "extent": (steps[0], steps[-1]) * 2}
    hu = np.full(points.shape[:2], LUNG_WINDOW_HU[0])
    if ct := analysis.ct:
        to_ijk = np.linalg.inv(ct.ijk_to_ras)
        kji = np.moveaxis(points @ to_ijk[:3, :3].T + to_ijk[:3, 3], -1, 0)[::-1]
        hu = ndimage.map_coordinates(ct.hu, kji, order=1, cval=LUNG_WINDOW_HU[0])
    axes.imshow(hu, cmap="gray", vmin=LUNG_WINDOW_HU[0], vmax=LUNG_WINDOW_HU[1], **placing)
    if territories_too and (lungs := analysis.lung_segments):
        values, tint = lungs.values_at(points), np.zeros((*hu.shape, 4))
        free = np.abs(steps) < 0.39 * width  # of the letters at the edges, and of the target
        free = free & free[:, None] & (np.linalg.norm(points - route.target, axis=-1) > width / 8)
        for value in np.unique(values[values > 0]).tolist():
            code, depth = CODE_OF[value], ndimage.distance_transform_cdt(np.pad(values == value, 1))[1:-1, 1:-1]
            tint[depth > 0] = *lung_colour(code), 0.28 if ct else 0.9
            if (depth * free).max() > SLICE_PIXELS / 40:  # room for a label
                row, column = np.unravel_index((depth * free).argmax(), depth.shape)
                _write(axes, float(steps[column]), float(steps[row]), code if code in TERRITORIES else "?")
        axes.imshow(tint, **placing)

    way, target = (route.points - middle) @ plane.T, (route.target - middle) @ plane.T
    in_slice = np.abs(way[:, 2]) < 3
    axes.plot(*way[:, :2].T, "--", color="#7db4ff", linewidth=0.8)
    axes.plot(*np.where(in_slice[:, None], way[:, :2], np.nan).T, color="#7db4ff", linewidth=1.6)
    if abs(target[2]) < 3:
        axes.plot(*target[:2], "o", color=TARGET, markersize=20, markerfacecolor="none", markeredgewidth=1.3)
    axes.plot([steps[-1] - 0.05 * width - 10, steps[-1] - 0.05 * width], [0.92 * steps[0]] * 2, color="yellow")
    axes.set(xlim=steps[[0, -1]], ylim=steps[[0, -1]])
    axes.set_axis_off()


def _write(axes: Axes, x: float, y: float, text: str, **placing: object) -> None:
    outline = [withStroke(linewidth=2, foreground="black")]
    axes.text(x, y, text, ha="center", va="center", fontsize=9, color="white", path_effects=outline, **placing)
