"""This package stores and rebuilds the user's functions, classes and modules. Loading any of it takes trust."""
