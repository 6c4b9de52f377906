from Testing.scene.conftest import problems, scene  # noqa: F401
