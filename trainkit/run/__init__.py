"""The parts of a run, below both the code that trains it and the code that saves it. Start at record.py."""
