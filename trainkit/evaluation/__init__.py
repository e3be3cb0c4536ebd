"""Running a model on data: what a batch costs, passes over a data set, and the checks before the first step."""
