"""How right and how reproducible names are. Start at `evaluation.py`."""
