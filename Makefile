ENV := .conda
BIN := $(ENV)/bin
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool) 2>/dev/null)))
export PYTHONNOUSERSITE := 1

.PHONY: demo test check install

demo: install
	$(BIN)/dinodental demo

test: install
	$(BIN)/pytest

check: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(MAKE) test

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
