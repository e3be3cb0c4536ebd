"""Looking inside a model: its summary and profile, and where its numbers overflow."""
