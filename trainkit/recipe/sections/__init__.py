"""A recipe's sections, each read into the objects that it describes."""
