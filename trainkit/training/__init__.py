"""The `Trainer`, and the parts of its loop."""
