"""This package is `features: rich`: it reads dates, and gives numbers and categories the inputs that suit them best."""
