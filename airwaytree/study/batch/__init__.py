"""Many cases in one run, without redoing what is up to date. Start at `running.py`."""
