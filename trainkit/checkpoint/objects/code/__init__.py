"""Storing and rebuilding the user's own functions, classes and modules. Loading any of it takes trust."""
