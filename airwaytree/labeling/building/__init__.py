"""From labelled trees to an atlas. Start at `assembly.py`."""
