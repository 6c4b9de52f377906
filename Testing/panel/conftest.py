import pytest

from Testing.panel.desktop.user import User
from Testing.scene.fixtures import problems, scene  # noqa: F401


@pytest.fixture
def user_at(scene):  # noqa: F811
    """Opens a module's panel, leaving the one that was open."""
    users = {}

    def go_to(module_name):
        for user in users.values():
            user.widget.exit()
        if module_name in users:
            users[module_name].widget.enter()
        else:
            users[module_name] = User(module_name)
        return users[module_name]

    yield go_to
    for user in users.values():
        user.close()
