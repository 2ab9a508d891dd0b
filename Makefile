ENV := .conda
BIN := $(ENV)/bin
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool) 2>/dev/null)))
export PYTHONNOUSERSITE := 1

# The tests run in so many processes, of one thread each.
WORKERS ?= 2
PYTEST = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(1)/pytest --numprocesses $(WORKERS) --dist worksteal $(TESTS)

# For test-pip: Python 3.12 or later, Detectron2's archive (empty: download it), and our declared lower bounds.
PYTHON ?= python3
DETECTRON2 ?=
LOWEST ?= peft==0.18.0 pydicom==3.0.2 timm==1.0.24
VENV := $(CURDIR)/build/venv
FIXTURES := $(CURDIR)/tests/released

.PHONY: demo test test-pip check check-web install runtime test-runtime

demo: install
	$(BIN)/dinodental demo

test: install
	$(call PYTEST,$(BIN))

# The light wheel, which predicts from ONNX files without PyTorch. Any Python with pip builds it.
runtime:
	rm -f dist/dinodental_runtime-*.whl
	$(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON)) tools/build_runtime.py

test-runtime: install runtime
	$(BIN)/python -m venv --clear build/runtime
	build/runtime/bin/pip install --quiet dist/dinodental_runtime-*.whl
	cd build && runtime/bin/python "$(FIXTURES)/try_runtime.py"

# With no conda and no compiler: the wheel trains and predicts from another folder, and then the tests run.
test-pip:
	rm -rf build/lib build/wheel build/elsewhere
	$(PYTHON) -m venv "$(VENV)"
	"$(VENV)/bin/python" tools/install_detectron2.py $(DETECTRON2)
	"$(VENV)/bin/pip" wheel --no-deps --wheel-dir build/wheel .
	"$(VENV)/bin/pip" uninstall --yes dinodental
	"$(VENV)/bin/pip" install "$$(echo build/wheel/*.whl)[dev]" $(LOWEST)
	mkdir build/elsewhere
	cd build/elsewhere && "$(VENV)/bin/dinodental" train "$(FIXTURES)/mouths" --init "$(FIXTURES)/instance" --epochs 1 --out run
	cd build/elsewhere && "$(VENV)/bin/dinodental" predict run "$(FIXTURES)/mouths/val" --out findings
	"$(VENV)/bin/pip" install --no-deps --editable .
	$(call PYTEST,build/venv/bin)

check: install check-web
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(MAKE) test
	$(MAKE) test-runtime

# The page's types, lint and format. Only this needs Node.js.
check-web: node_modules/.installed
	npm run --silent check

install: $(ENV)/.installed

# The stamps hold copies of the requirements, so a checkout that only changes their dates installs nothing.
$(ENV)/.created: environment.yml
	@cmp -s $< $@ || test -n "$(CONDA)" || { \
	  echo "Detectron2 comes from conda-forge, which needs micromamba, mamba or conda on PATH."; \
	  echo "Get one: https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"; exit 2; }
	@cmp -s $< $@ || { rm -rf $(ENV) && "$(CONDA)" env create --yes --prefix "$(CURDIR)/$(ENV)" --file $<; }
	@cp $< $@

$(ENV)/.installed: $(ENV)/.created pyproject.toml setup.py
	@cat $^ | cmp -s - $@ || $(BIN)/python -m pip install --editable ".[dev]"
	@cat $^ > $@

node_modules/.installed: package.json
	@command -v npm >/dev/null || { echo "The page's checks need Node.js 18 or later, with npm, on PATH."; exit 2; }
	@cmp -s $< $@ || npm install --no-package-lock --ignore-scripts --no-audit --no-fund
	@cp $< $@
