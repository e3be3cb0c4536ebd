"""Each module here reads a section of a recipe into the objects that it describes."""
