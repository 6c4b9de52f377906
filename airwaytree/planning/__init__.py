"""Routes to a target."""
