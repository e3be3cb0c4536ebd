"""A run's state and its folder: saving, restoring and comparing."""
