EXAMPLE := ../../examples/django
PIP := .venv/bin/pip --quiet --disable-pip-version-check

.PHONY: lint test example
.SILENT:
.NOTPARALLEL:

lint: .venv/.dev
	.venv/bin/ruff check --quiet --config pyproject.toml . $(EXAMPLE)
	.venv/bin/ruff format --quiet --diff --config pyproject.toml . $(EXAMPLE)
	.venv/bin/mypy --no-error-summary src $(EXAMPLE)/shop

# src/ is not on the path, so the tests import the package as it was built and installed.
test: .venv/.dev example
	.venv/bin/pytest --quiet

# setuptools would pack files that are left in build/ but gone from the source.
example: .venv/.example
	rm -rf build src/*.egg-info
	$(PIP) install .

.venv/.dev: requirements-dev.txt .venv/.example
	$(PIP) install --requirement $<
	touch $@

.venv/.example: $(EXAMPLE)/requirements.txt | .venv/bin/pip
	$(PIP) install --requirement $<
	touch $@

.venv/bin/pip:
	pip=$$(../../deploy/servers.sh pip) && "$$(dirname "$$pip")/python3" -m venv .venv
