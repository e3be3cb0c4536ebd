"""This package looks inside a model: it makes summaries and profiles, and finds where numbers overflow."""
