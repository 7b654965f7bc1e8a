# `make demo` and `make test` need only Python 3.11 or later and a C compiler.

SYSTEM_PYTHON ?= python3
PYTHON = .venv/bin/python
export PATH := $(CURDIR)/.venv/bin:$(PATH)
NATIVE = setup.py pyproject.toml $(wildcard protos/*.proto) \
	$(shell find _ext -name '*.pyx' -o -name '*.pxd' -o -name '*.h')
SLOW_TESTS = ops/test_kernel_suite.py safety serving/test_traffic.py test_cases.py test_docs.py \
	test_stubs.py

.PHONY: demo quick wheel test lint types gradients bench compare forests clean

demo: .venv/with-build
	$(PYTHON) examples/train_example.py
	$(PYTHON) examples/run_example.py

quick: .venv/with-quick
	PYTHONPATH=tests $(PYTHON) -m pytest --quiet -p without_peers $(SLOW_TESTS:%=--ignore=tests/%)

test: lint types
	$(PYTHON) -m pytest --numprocesses=auto --dist=loadfile

lint: .venv/with-test
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/cython-lint $(filter %.pyx %.pxd,$(NATIVE))

# mypy needs the three source folders laid out as the one package that they install as.
types: .venv/with-test
	rm -rf build/types && mkdir -p build/types
	cp -Rp runtime build/types/tensorlet && cp -Rp _ext protos build/types/tensorlet
	cd build/types && ../../$(PYTHON) -m mypy --config-file ../../pyproject.toml \
		--cache-dir ../mypy --package tensorlet

# The wheel is built from the source archive, which shows that the archive is complete.
wheel: .venv/packages-wheel
	rm -rf build/wheel dist && $(PYTHON) -m build --outdir build/wheel
	mkdir dist && mv build/wheel/*.tar.gz dist
	$(if $(filter Linux,$(shell uname)),auditwheel repair --wheel-dir dist build/wheel/*.whl,mv build/wheel/*.whl dist)

# The tests differentiate only a sample of the recorded models.
gradients: .venv/with-test
	ALL_CASES=1 $(PYTHON) -m pytest tests/autodiff/test_against_tensorflow.py

bench: .venv/with-bench
	$(PYTHON) -m pytest benchmarks

compare: .venv/with-bench
	$(PYTHON) benchmarks/compare.py

# Decision Forests pins an older TensorFlow, so it trains and is timed in an environment of its own.
forests: .venv/with-bench
	$(SYSTEM_PYTHON) -m venv build/forests/venv
	build/forests/venv/bin/pip install tensorflow-decision-forests==1.12.0 ydf==0.11.0
	build/forests/venv/bin/python benchmarks/forests.py build/forests/models
	$(PYTHON) -m pytest benchmarks/test_forest_speed.py

clean:
	git clean -dfX

$(PYTHON):
	$(SYSTEM_PYTHON) -m venv .venv

# An environment with the packages of an extra, and then with the extensions too.
.PRECIOUS: .venv/packages-%
.venv/packages-%: pyproject.toml | $(PYTHON)
	TENSORLET_BUILD_LATER=1 $(PYTHON) -m pip install --editable '.[build,$*]'
	touch $@

.venv/with-%: .venv/packages-% $(NATIVE)
	$(PYTHON) setup.py --quiet build_ext --inplace
	touch $@

include tests/fuzz/targets.mk
include tests/arm.mk
include tests/lowest.mk
