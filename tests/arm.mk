# `make test-arm`: cross-compiles for ARM64, and runs tests under emulation. On Debian it needs
#   apt-get install gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user mmdebstrap

ARM = $(CURDIR)/build/arm
ARM_CC ?= aarch64-linux-gnu-gcc
ARM_TESTS ?= tests/test_native_kernels.py tests/test_own_models.py tests/test_cases.py \
	tests/test_narrow_kernels.py tests/test_winograd.py tests/safety/test_argument_layouts.py
# A Graviton2. On QEMU's default processor, NumPy's own products can come out as NaN.
ARM_CPU ?= neoverse-n1
ARM_PACKAGES = hypothesis pytest
DEPENDENCIES = import tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
	extras = map(project["optional-dependencies"].get, ["scipy", "images", "text"]); \
	print(*sum(extras, project["dependencies"]), sep="\n")

.PHONY: arm-build test-arm

# Debian's Python for ARM64 is unpacked into a folder, and nothing is installed on this machine.
$(ARM)/root:
	mkdir -p $(ARM) && rm -rf $@.partial
	mmdebstrap --quiet --variant=extract --architectures=arm64 \
		--include=python3.11,libpython3.11-dev,libstdc++6 bookworm $@.partial
	mv $@.partial $@

$(ARM)/python: pyproject.toml | $(ARM)/root $(PYTHON)
	$(PYTHON) -c '$(DEPENDENCIES)' > $(ARM)/requirements.txt
	$(PYTHON) -m pip install --quiet --upgrade --target $(ARM)/packages --only-binary=:all: \
		--python-version 3.11 $(foreach glibc,_2_28 _2_17 2014,--platform manylinux$(glibc)_aarch64) \
		--requirement $(ARM)/requirements.txt $(ARM_PACKAGES)
	printf '%s\n' '#!/bin/sh' \
		'export PYTHONHOME=$(ARM)/root/usr PYTHONPATH=$(ARM)/lib:$(ARM)/packages:$$PYTHONPATH' \
		'exec qemu-aarch64 -L $(ARM)/root -0 "$$0" $(ARM)/root/usr/bin/python3.11 "$$@"' > $@
	chmod +x $@

arm-build: .venv/packages-build $(ARM)/python
	_PYTHON_HOST_PLATFORM=linux-aarch64 SETUPTOOLS_EXT_SUFFIX=.so \
		CC="$(ARM_CC)" LDSHARED="$(ARM_CC) -shared" \
		CFLAGS="-DNDEBUG -I$(ARM)/root/usr/include/python3.11 -idirafter $(ARM)/root/usr/include" \
		$(PYTHON) setup.py --quiet build --build-base $(ARM) --build-lib $(ARM)/lib

# Whether pytest finds the plugin by itself depends on what an earlier install left in the checkout.
test-arm: arm-build
	QEMU_CPU=$(ARM_CPU) PYTHONPATH=tests $(ARM)/python -m pytest -p without_peers \
		-p no:tensorlet -p tensorlet.pytest_plugin $(ARM_TESTS)
