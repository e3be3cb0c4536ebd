# `make test` is short for `python scripts/run.py test`, which also works where there is no make.
PYTHON ?= python3
TASKS := demo test test-slow test-peer lint reference

.PHONY: $(TASKS)
$(TASKS):
	$(PYTHON) scripts/run.py $@
