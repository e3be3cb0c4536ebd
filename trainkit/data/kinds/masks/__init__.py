"""This package opens folders with `images/` and `masks/`, for segmentation."""
