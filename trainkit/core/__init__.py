"""Tensors, the tape, seeds, and what every named component shares."""
