from Testing.scene.fixtures import problems, scene  # noqa: F401
