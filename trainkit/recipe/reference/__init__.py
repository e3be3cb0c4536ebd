"""The recipe reference and the JSON Schema, both generated from the code."""
