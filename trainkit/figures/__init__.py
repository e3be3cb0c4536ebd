"""This package draws each chart on the axes that it is given, so that `plot` and `report` share them."""
