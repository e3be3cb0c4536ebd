"""What a model's outputs stand for, and the metrics that score them."""
