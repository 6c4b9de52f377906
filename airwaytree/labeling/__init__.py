"""Anatomical names for bronchi."""
