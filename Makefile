# Everything is installed below this folder: uv in .tools, Python packages in .venv, npm packages in tools/.
UV_VERSION := 0.14.0
ACTIONLINT_VERSION := 1.7.12
ACTIONLINT := .tools/actionlint/bin/actionlint
AGENTS := .tools/agents/.installed
UV := .tools/bin/uv
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

.PHONY: setup demo test test-slow test-install check soak field bench lock diagrams schemas

setup: .venv/.installed tools/node_modules/.installed
	tools/system-programs.sh

$(UV):
	tools/install-uv.sh $(UV_VERSION) "$(CURDIR)/.tools"

$(ACTIONLINT):
	tools/install-actionlint.sh $(ACTIONLINT_VERSION) "$(CURDIR)/.tools/actionlint"

$(AGENTS): tools/agents/package-lock.json
	tools/install-agents.sh "$(CURDIR)/.tools/agents"

.venv/.installed: pyproject.toml requirements.lock | $(UV)
	$(UV) venv --quiet --allow-existing .venv
	$(UV) pip install --quiet --compile-bytecode --python .venv -r requirements.lock --editable .
	$(BIN)/python -m compileall -q graphx
	touch $@

tools/node_modules/.installed: tools/package-lock.json | .venv/.installed
	cd tools && npm ci --silent --no-audit --no-fund
	touch $@

demo: .venv/.installed
	$(BIN)/python -m tests.demo

test: setup
	$(BIN)/pytest -q -n 3 --dist worksteal -m "not slow"

test-slow: setup $(ACTIONLINT) $(AGENTS)
	$(BIN)/pytest -q -n 3 --dist worksteal -m slow

check: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports

lock: $(UV)
	$(UV) pip compile --quiet --universal --all-extras --group dev --no-header --no-annotate pyproject.toml -o requirements.lock

diagrams: .venv/.installed
	$(BIN)/python tools/diagrams.py

schemas: .venv/.installed
	$(BIN)/python -m graphx.protocol.schemas schemas

bench: .venv/.installed .tools/peers/.installed
	$(BIN)/python -m compileall -q graphx
	$(BIN)/python -m benchmarks $(GROUPS)

.tools/peers/.installed: benchmarks/peer-requirements.txt | $(UV)
	$(UV) venv --quiet --allow-existing .tools/peers
	$(UV) pip install --quiet --compile-bytecode --python .tools/peers -r $<
	touch $@

soak: .venv/.installed
	$(BIN)/python -m tests.soak $(SOAK)

field: .venv/.installed
	$(BIN)/pytest -v tests/field/matrix.py tests/field/branches.py $(FIELD)

test-install: .venv/.installed
	$(BIN)/pytest -v tests/agents/install_matrix.py
