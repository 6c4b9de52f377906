"""From the files, folders and manifests that a user gives to cases. Start at `finding.py`."""
