"""Tables for reading: names first, units in the headings, few digits, and nothing where there is no number.

They are made on request from the scene's data tables, which keep the command's columns for scripts.
"""

from math import isnan
from typing import Any

from airwaytree.scene.case import SceneCase
from airwaytree.scene.display import nodes
from airwaytree.scene.i18n import tr as _

_MADE_FROM = "AirwayTree.MadeFrom"
Columns = dict[str, tuple[str, str]]  # a data table's column -> its heading, and the format of its numbers


def angle_titles() -> dict[str, str]:
    return {"alpha1": _("Smaller angle"), "alpha2": _("Larger angle"), "phi": _("Roll of the plane")}


def _columns(role: str, rule_count: int) -> Columns:
    place = {"name": (_("Name"), ""), "segment": (_("Segment"), ""), "lobe": (_("Lobe"), "")}
    place["generation"] = (_("Generation"), ".0f")
    rule, branch, angles = {"rule": (_("Rule"), ".0f")}, {"branch": (_("Branch"), ".0f")}, angle_titles()
    if role == "branches":
        sizes = {
            "length_mm": (_("Length (mm)"), ".1f"),
            "diameter_mm": (_("Diameter (mm)"), ".1f"),
            "narrowest_diameter_mm": (_("Narrowest (mm)"), ".1f"),
            "wall_thickness_mm": (_("Wall (mm)"), ".2f"),
            "wall_area_percent": (_("Wall area (%)"), ".0f"),
            "tortuosity": (_("Tortuosity"), ".2f"),
        }
        return place | sizes | rule | branch
    if role == "bifurcations":
        degrees = {f"{angle}_deg": (f"{title} (°)", ".0f") for angle, title in angles.items()}
        return place | degrees | rule | {"rule_probability": (_("Its probability"), ".0%")} | branch
    if role == "rules":
        columns = rule | {"start_probability": (_("At the carina"), ".0%")}
        for angle, title in angles.items():
            columns[f"{angle}_mean_deg"] = (f"{title} (°)", ".1f")
            columns[f"{angle}_sd_deg"] = (_("SD of {angle} (°)").format(angle=angle), ".1f")
        return columns
    children = {f"to_rule_{n}": (_("Child has rule {rule}").format(rule=n), ".0%") for n in range(rule_count)}
    return {"from_rule": (_("Parent's rule"), ".0f")} | children


def draw_reading_table(case: SceneCase, role: str, title: str) -> Any:
    """The one table for reading, filled from the data table with this role. Named bronchi come first."""
    node = case.result("rules.reading_table", "vtkMRMLTableNode", title)
    node.SetName(f"{case.name}: {title}")
    node.SetAttribute(_MADE_FROM, role)
    update_reading_table(case)
    return node


def update_reading_table(case: SceneCase) -> None:
    results = case.results("rules")
    if "reading_table" not in results or (role := results["reading_table"].GetAttribute(_MADE_FROM)) not in results:
        return
    data = nodes.read_table(results[role])
    count = results[role].GetNumberOfRows()
    rows = sorted(range(count), key=lambda row: not data["name"][row]) if "name" in data else range(count)
    content = {
        heading: [_text(data[key][row], digits) for row in rows]
        for key, (heading, digits) in _columns(role, count).items()
        if key in data
    }
    nodes.fill_table(results["reading_table"], content)


def _text(value: Any, digits: str) -> str:
    return value if isinstance(value, str) else "" if isnan(value) else format(value, digits)
