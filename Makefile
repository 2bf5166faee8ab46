# Needs a C++20 compiler, make, and Python 3.10 or later. Everything else goes into .venv and build.
PYTHON ?= python3
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

BIN := $(CURDIR)/.venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
SOURCES := pyproject.toml CMakeLists.txt $(shell find cmake include src python third_party -type f -not -name '*.pyc')
HAS_GPU := $(shell nvidia-smi -L >/dev/null 2>&1 && echo yes)
THOROUGH := $(filter 1,$(ESTOC_TEST_ALL_KERNELS))

export PATH := $(BIN):$(PATH)

.PHONY: run test install dist test-cpp test-python test-oldest-torch test-packages sanitize sanitize-gpu campaign fuzz lint format clean

run: install
	@$(BIN)/estoc info
	@$(BIN)/estoc bench

# Ends with the count of each reason to skip: pytest's, then those of the C++ test programs.
test: test-cpp test-python
	@sed -n 's/^SKIPPED:/SKIPPED (C++):/p' build/default/Testing/Temporary/LastTest.log | sort | uniq -c | sort -rn

install: .venv/.estoc

.venv/.tools:
	$(PYTHON) -m venv .venv
	$(PIP) cmake ninja 'scikit-build-core>=0.11' 'nanobind>=3.1,<4'
	@touch $@

# Pins the NVRTC version that the kernels were measured with.
.venv/.estoc: .venv/.tools $(SOURCES)
	@echo "Building estoc; the first time takes a minute or two."
	$(PIP) --no-build-isolation --config-settings=build-dir=build/default '.[cuda]' 'nvidia-cuda-nvrtc==13.0.*'
	@touch $@

# The sdist, and a manylinux wheel that is built from it. With micromamba the wheel serves glibc 2.28 and later.
dist: .venv/.check-tools
	bash .ci/dist dist

.venv/.check-tools: .venv/.tools Makefile
	$(PIP) build wheel patchelf 'auditwheel>=6.3' 'ruff==0.17.*' 'mypy==2.5.*'
	@touch $@

# The GPU tests take their arrays from PyTorch.
.venv/.test-tools: .venv/.tools
	$(PIP) pytest pytest-xdist hypothesis $(if $(HAS_GPU),torch expecttest)
	@touch $@

# Reuses pip's build folder, so that the library is built once.
test-cpp: install
	$(BIN)/cmake --preset default --log-level=WARNING -DESTOC_TEST_EVERYWHERE=$(if $(THOROUGH),ON,OFF) \
	  -DESTOC_CUDA_PROGRAMS=$(if $(THOROUGH)$(HAS_GPU),ON,OFF) -DESTOC_HIP_PROGRAMS=$(if $(THOROUGH),ON,OFF)
	$(BIN)/cmake --build --preset default --parallel $(JOBS)
	$(BIN)/ctest --preset default --parallel $(JOBS)

test-python: install .venv/.test-tools
	ESTOC_CACHE_DIR=$(CURDIR)/build/kernel-cache $(BIN)/python -m pytest -q -n $(JOBS) --maxprocesses 8

build/torch-2.11: | .venv/.tools
	$(PIP) --no-compile --target $@ 'torch==2.11.*'

# The parts that compile against PyTorch or use its private names, on the oldest supported release.
test-oldest-torch: install .venv/.test-tools build/torch-2.11
	PYTHONPATH=$(CURDIR)/build/torch-2.11 ESTOC_CACHE_DIR=$(CURDIR)/build/kernel-cache $(BIN)/python -m pytest -q \
	  -n $(JOBS) --maxprocesses 8 $(addprefix tests/python/pytorch/,test_enable*.py test_convert.py test_distributed.py test_backend.py) \
	  -k 'not (test_random_graphs or many_ranks or needed_only_once)'

test-packages: .venv/.check-tools
	bash .ci/packages

sanitize: preset-sanitize preset-races

# Needs a Hopper GPU and the CUDA toolkit.
sanitize-gpu: install .venv/.test-tools
	for tool in memcheck synccheck racecheck; do \
	  compute-sanitizer --tool $$tool --error-exitcode 1 $(BIN)/python -m pytest -q tests/python/kernels/test_kernel_families.py || exit; \
	done

preset-%: .venv/.tools
	$(BIN)/cmake --preset $* --log-level=WARNING
	$(BIN)/cmake --build --preset $* --parallel $(JOBS)
	$(BIN)/ctest --preset $* --parallel $(JOBS)

# Random calls against float64. For example: make campaign COUNT=20000 FLAGS='--device cuda --seed 7'
COUNT ?= 2000
campaign: install .venv/.test-tools
	ESTOC_CACHE_DIR=$(CURDIR)/build/kernel-cache $(BIN)/python tests/python/helpers/campaign.py --count $(COUNT) $(FLAGS)

# Fuzzes each file parser for this many seconds. Needs clang-19 and libclang-rt-19-dev.
SECONDS ?= 60
fuzz: install .venv/.test-tools
	$(PIP) atheris
	bash tests/fuzz/run $(SECONDS)

# These two need clang-format-19 and clang-tidy-19.
lint: install .venv/.check-tools
	bash .ci/lint

format: .venv/.check-tools
	git ls-files '*.cpp' '*.hpp' '*.cu' | xargs clang-format-19 -i
	$(BIN)/ruff format

clean:
	rm -rf .venv build dist
