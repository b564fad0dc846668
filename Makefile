# Each target makes its own virtual environment, so none needs more than Python 3.11, git and make.
# ARGS goes to the tool: make test ARGS="-k scatter", make benchmark ARGS="step --json step.json".
PYTHON ?= python3
ARGS ?=
# The tests that `make test-arm` runs. They must need neither PyTorch nor JAX.
ARM_TESTS ?= tests/targets/test_kernels.py tests/targets/test_elementary.py tests/targets/test_products.py tests/targets/test_threads.py

.PHONY: example test test-arm lint docs pictures benchmark fuzz-parser fuzz-programs fuzz-loops fuzz-large clean

example: .venv-example/installed
	.venv-example/bin/python examples/four_tensor_step.py

test: .venv-test/installed
	.venv-test/bin/python -m pytest -n auto --dist worksteal $(ARGS)

test-arm: .venv-arm/installed
	.venv-arm/bin/python-arm -m pytest $(ARM_TESTS) $(ARGS)

lint: .venv-lint/installed
	.venv-lint/bin/ruff check .
	.venv-lint/bin/ruff format --check .
	.venv-lint/bin/mypy --strict -p tensorcalc

docs: .venv-docs/installed
	.venv-docs/bin/sphinx-build --quiet --fail-on-warning --fresh-env --doctree-dir build/doctrees $(ARGS) docs build/site

pictures: .venv-test/installed
	.venv-test/bin/python -m benchmarks.headline
	.venv-test/bin/python docs/pictures.py $(ARGS)

benchmark: .venv-benchmark/installed
	.venv-benchmark/bin/python -m benchmarks $(ARGS)

fuzz-parser: .venv-fuzz/installed
	.venv-fuzz/bin/python -m tests.fuzz.parser $(ARGS)

fuzz-programs: .venv-test/installed
	.venv-test/bin/python -m tests.fuzz.programs $(ARGS)

fuzz-loops: .venv-test/installed
	.venv-test/bin/python -m tests.loops $(ARGS)

fuzz-large: .venv-test/installed
	.venv-test/bin/python -m tests.large $(ARGS)

clean:
	rm -rf .venv-example .venv-test .venv-arm .venv-lint .venv-docs .venv-benchmark .venv-fuzz build dist

.venv-arm/installed: pyproject.toml tests/make-arm-python
	rm -rf .venv-arm
	PYTHON=$(PYTHON) tests/make-arm-python .venv-arm
	@touch $@

# An environment gets the extra of its own name. The example gets none: it runs on what a user installs.
.venv-%/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or newer is needed: make PYTHON=python3.11 ..." if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv --clear .venv-$*
	.venv-$*/bin/python -m pip install --quiet --disable-pip-version-check --editable ".$(if $(filter example,$*),,[$*])"
	@touch $@
