PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
CONDA := $(shell command -v micromamba || command -v mamba || command -v conda)
CONDA_CREATE := '$(CONDA)' create --quiet --yes --override-channels --channel conda-forge
HAS_MONGOD := command -v mongod >/dev/null || test -x .mongodb/bin/mongod
HAS_CHROMIUM := command -v chromium || command -v chromium-browser || command -v google-chrome

.PHONY: demo venv test mongod peers lint docs

demo: .venv/installed
	$(BIN)/w2v vocab examples/corpus.txt
	$(BIN)/w2v train --arch cbow --neg 16
	$(BIN)/w2v similar 科学

test: .venv/installed-dev mongod peers
	$(BIN)/pytest -n auto --dist worksteal
	@$(HAS_MONGOD) || printf '\n%s\n' '*** THE MONGODB TESTS WERE SKIPPED: there is no mongod.' \
		'*** Put mongod, or micromamba, mamba or conda, on PATH, and run make test again.' >&2
	@test -e .peers/installed || printf '\n%s\n' '*** THE TESTS AGAINST GENSIM AND FASTTEXT WERE SKIPPED.' \
		'*** Put micromamba, mamba or conda on PATH, or run python3.12 -m venv .peers, and run make test again.' >&2
	@($(HAS_CHROMIUM)) >/dev/null || printf '\n%s\n' '*** THE BROWSER TESTS OF THE MAP WERE SKIPPED: there is no Chromium.' \
		'*** Put chromium or google-chrome on PATH, and run make test again.' >&2

# The MongoDB tests start a server of their own.
mongod:
	-@$(HAS_MONGOD) || test -z '$(CONDA)' || $(CONDA_CREATE) --prefix '$(CURDIR)/.mongodb' mongodb

# Tests and benchmarks compare with gensim and fastText. 3.12 is the last Python that both have wheels for.
peers:
	-@test -x .peers/bin/python || test -z '$(CONDA)' || $(CONDA_CREATE) --prefix '$(CURDIR)/.peers' python=3.12
	@test ! -x .peers/bin/python || $(MAKE) --silent .peers/installed

lint: .venv/installed-dev node_modules/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	node_modules/.bin/biome ci --error-on-warnings

docs: .venv/installed-dev
	$(BIN)/python -m tests.cli.test_reference
	$(BIN)/python -m tests.test_api_reference

# Keep a .venv of the required Python. Otherwise create it with the first of $(PYTHON), uv and conda that succeeds.
venv:
	@{ test -x $(BIN)/pip && $(BIN)/python --version | grep -qF 'Python $(PYTHON_VERSION).'; } \
	|| { $(PYTHON) --version >/dev/null 2>&1 && $(PYTHON) -m venv --clear .venv; } \
	|| { command -v uv >/dev/null && uv venv --clear --seed --python $(PYTHON_VERSION) .venv; } \
	|| { test -n '$(CONDA)' && $(CONDA_CREATE) --prefix '$(CURDIR)/.python' python=$(PYTHON_VERSION) \
		&& .python/bin/python -m venv --clear .venv; } \
	|| { printf '%s\n' '*** w2v needs Python $(PYTHON_VERSION), as TensorFlow and h5py have no builds for a later one.' \
		'*** Put python$(PYTHON_VERSION) on PATH, or one of these, which then downloads it, and run make again:' \
		'***   uv (pipx install uv), micromamba, mamba or conda' >&2; exit 1; }

.venv/installed: pyproject.toml
	@$(MAKE) --silent venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

node_modules/installed: package.json
	npm install --silent --no-package-lock --no-audit --no-fund
	touch $@

.peers/installed: pyproject.toml | .venv/installed
	$(BIN)/pip --python .peers/bin/python install --quiet --only-binary gensim,fasttext-wheel --group peers
	touch $@
