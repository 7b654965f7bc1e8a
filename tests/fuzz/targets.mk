# `make sanitize` and `make fuzz`, on a build with AddressSanitizer and UBSan. They need GCC.

FUZZERS ?= archives checkpoints graphs ops examples forests tokenizers modules bodies
FUZZ_SECONDS ?= 1200
FUZZ_SEED ?= 0

SANITIZERS = -fsanitize=address,undefined -fno-sanitize-recover=all
# The sanitizers' runtimes must load first, and libstdc++ before anything throws.
SANITIZED = PYTHONPATH=$(CURDIR)/build/sanitized/lib:$(CURDIR)/tests PYTHONMALLOC=malloc \
	LD_PRELOAD="$(foreach name,asan ubsan stdc++,$(shell gcc -print-file-name=lib$(name).so))" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:hard_rss_limit_mb=6000 \
	UBSAN_OPTIONS=print_stacktrace=1 $(PYTHON)

.PHONY: sanitized-build sanitize fuzz $(FUZZERS:%=fuzz-%)

sanitized-build: .venv/with-test
	CC=gcc TENSORLET_CFLAGS="-O2 -g1 $(SANITIZERS)" \
		$(PYTHON) setup.py --quiet build --build-base build/sanitized --build-lib build/sanitized/lib

sanitize: sanitized-build
	$(SANITIZED) -m pytest --capture=sys --numprocesses=auto --dist=loadfile

build/fuzz/calls.pickle: $(wildcard tests/ops/*.py) | sanitized-build
	mkdir -p $(@D)
	$(SANITIZED) -m pytest --quiet --capture=sys -p fuzz.recording --record-calls=$@ tests/ops

# Reproducers and logs go to build/fuzz/findings. `make -j4 fuzz` runs the fuzzers side by side.
fuzz: $(FUZZERS:%=fuzz-%)

$(FUZZERS:%=fuzz-%): fuzz-%: sanitized-build build/fuzz/calls.pickle
	$(SANITIZED) -m fuzz $* --seconds $(FUZZ_SECONDS) --seed $(FUZZ_SEED)
