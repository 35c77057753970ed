PYTHON ?= python3
BIN := .venv/bin
DATA ?= data

.PHONY: serve test test-quick lint install gpu-check gpu-rehearsal

serve: .venv/installed
	$(BIN)/clipserve serve

# One thread for each process, since the test workers already fill the cores. Container images
# often disable the bytecode cache, and then every subprocess would compile the sources again.
PYTEST := OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest \
	--numprocesses logical --maxprocesses 4 --dist loadfile --no-loadscope-reorder

test: .venv/installed-extras
	$(PYTEST)

test-quick: .venv/installed-extras
	CLIPSERVE_TEST_QUICK=1 $(PYTEST) -q -rfE

lint: .venv/installed-extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed-extras

gpu-check: .venv/installed-extras
	$(BIN)/python -m bench.gpu_check $(DATA)

gpu-rehearsal: .venv/installed-extras
	$(BIN)/python -m bench.gpu_check --rehearse

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

.venv/installed-extras: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable '.[pretrained,postgres,onnx,ray,dev]'
	touch .venv/installed $@
