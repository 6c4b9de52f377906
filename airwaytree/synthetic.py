"""A synthetic human airway tree with known names, for the demo and for tests."""

from airwaytree.growth.sample import SyntheticAirways, synthetic_airways, synthetic_mask
from airwaytree.growth.sample_ct import synthetic_ct

__all__ = ["SyntheticAirways", "synthetic_airways", "synthetic_ct", "synthetic_mask"]
