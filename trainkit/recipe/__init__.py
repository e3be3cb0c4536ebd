"""This package turns a YAML file into checked settings, and those into a `Trainer`. Start at `experiment.py`."""
