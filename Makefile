PYTHON ?= python3.11
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode
# Tests and benchmarks start many processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-lowest lint phrases bench lock bundle test-bundle

install: .venv/installed

demo: install
	$(BIN)/airq demo

# Three workers keep two cores busy while some tests wait for a server.
test: install
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder

# `make test-lowest TESTS=tests/cli` runs some of them.
test-lowest: .lowest/installed
	.lowest/bin/pytest -n 3 --dist loadfile --no-loadscope-reorder $(TESTS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

phrases: install
	$(BIN)/python -m tests.i18n.update_catalogue

# `make bench ONLY="vmd pages"` runs some of them, and `make bench QUICK=1` runs them on small inputs.
bench: install .peers/installed
	$(BIN)/python -m benchmarks $(if $(QUICK),--quick) $(ONLY)

# One archive in dist/ that installs the product on a like machine with no network.
bundle: $(BIN)/uv
	bundle/build.sh $(BIN)/python dist

test-bundle: $(BIN)/uv
	archive=$$(bundle/build.sh $(BIN)/python dist) && bundle/test.sh $(BIN)/python "$$archive"

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		pyproject.toml -o requirements.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv==0.14.0

.venv/installed: requirements.txt pyproject.toml | $(BIN)/uv
	$(INSTALL) --python $(BIN)/python -r requirements.txt -e .
	touch $@

# The product's dependencies at the minimum versions in pyproject.toml. The test tools have no minimum, so they come second.
.lowest/installed: pyproject.toml | $(BIN)/uv
	$(PYTHON) -m venv --clear .lowest
	$(BIN)/uv pip compile --quiet --python .lowest/bin/python --resolution lowest-direct --extra postgres --extra dask \
		pyproject.toml -o .lowest/constraints.txt
	$(INSTALL) --python .lowest/bin/python -c .lowest/constraints.txt -e '.[postgres,dask,dev]'
	touch $@

.peers/installed: benchmarks/peers.txt | $(BIN)/uv
	$(PYTHON) -m venv .peers
	$(INSTALL) --python .peers/bin/python -r $<
	touch $@
