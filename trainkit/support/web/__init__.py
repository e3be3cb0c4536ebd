"""This package holds all that reaches the network."""
