"""This package makes groups of runs from one recipe: the trials of a sweep, and the folds of a cross-validation."""
