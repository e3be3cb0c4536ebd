"""This package opens tables that list image files, for recipes and trained models."""
