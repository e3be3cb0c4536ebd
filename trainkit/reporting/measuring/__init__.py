"""This package runs a trained model to find what a report shows. It knows nothing of the page."""
