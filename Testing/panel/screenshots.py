"""Takes the manual's pictures, on the synthetic sample: python -m Testing.panel.screenshots

The 3D views are Slicer's own. The panels are the real .ui files, with stand-ins for Slicer's two custom widgets.
"""

from PIL import Image, ImageQt

from airwaytree.scene import headless
from airwaytree.scene.files import load_sample
from Testing.panel.desktop.application import ROOT
from Testing.panel.desktop.user import User
from Testing.scene.fixtures import add_point
from Testing.scene.rendering import View

HEIGHT = 860


def save(name, *pictures):
    page, left = Image.new("RGB", (sum(picture.width for picture in pictures), pictures[-1].height), "#efefef"), 0
    for picture in pictures:
        page.paste(picture, (left, 0))
        left += picture.width
    page.save(ROOT / "docs" / "images" / f"slicer-{name}.png", optimize=True)


def main():
    view = View(headless.start(), (HEIGHT + 60, HEIGHT))
    load_sample()

    def panel_and_view(user):
        user.reach("applyButton")
        user.window.adjustSize()
        return ImageQt.fromqpixmap(user.window.grab()), Image.fromarray(view.picture())

    def small_view():
        return Image.fromarray(view.picture()).resize((460, 430), Image.Resampling.LANCZOS)

    rules = User("AirwayTreeHMM")
    rules.apply()
    save("rules", *panel_and_view(rules))
    rules.click("markupsCheck")
    save(
        "colourings", *(rules.choose("colouringBox", by) or small_view() for by in ("Generation", "Diameter", "Angle"))
    )
    rules.close()

    names = User("AirwayAtlasLabeling")
    names.apply()
    names.click_row("RB3")
    save("names", *panel_and_view(names))

    names.choose("colouringBox", "Lobe")
    names.apply()  # clears the selection
    for section in ("reviewSection", "displaySection"):
        names.find(section).setChecked(False)
    names.expand("routeSection")
    analysis = names.logic.analysis(names.panel.node)
    tip = max(branch for branch, segment in enumerate(analysis.naming.segments) if segment == "LB9")
    add_point(analysis.tree.ends[tip] + (-3, 0, -6), "Nodule")
    names.choose("targetSelector", "Nodule")
    names.click("routeButton")
    save("route", *panel_and_view(names))
    names.close()


if __name__ == "__main__":
    main()
