"""This package is `trainkit sweep`. Only `sampling`, `journal` and `trial` call Optuna."""
