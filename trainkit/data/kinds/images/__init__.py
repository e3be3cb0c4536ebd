"""This package opens folders of image files."""
