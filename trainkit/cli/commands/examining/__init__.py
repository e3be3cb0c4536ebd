"""These commands look into a recipe, a run or the machine, and leave no run behind."""
