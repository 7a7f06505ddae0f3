PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin

.PHONY: demo test lint

# A fresh folder each time, since a run is never overwritten.
demo: .venv/installed
	cd "$$(mktemp -d)" && pwd && "$(BIN)/gpmigrate" fit && "$(BIN)/gpmigrate" refine --budget 10000 \
		&& "$(BIN)/gpmigrate" certify && "$(BIN)/gpmigrate" explain

test: .venv/installed
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 "$(BIN)/pytest" -q --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: .venv/installed
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	"$(BIN)/pip" install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
