PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
NODE := .ci/node_modules/.installed
FLOOR := .tools/floor
LOWEST := .tools/lowest
HOME_ASSISTANT := .tools/home-assistant
# Three even on two cores, as many tests wait for a camera.
PYTEST := pytest --numprocesses 3 --dist worksteal
JETSON ?= $(findstring tegra,$(shell uname -r))

.PHONY: install demo test test-slow test-floor test-lowest test-home-assistant gpu-check soak lint
.DELETE_ON_ERROR:

install: $(READY)

demo: $(READY)
	$(BIN)/edgeunidg demo

# With npm, it also runs an export from JavaScript.
test: $(READY) $(if $(shell command -v npm),$(NODE))
	OMP_NUM_THREADS=1 $(BIN)/$(PYTEST)

# Those that take long, such as a Ray cluster, the light install, and the headline figures on the research data.
test-slow: $(READY)
	$(BIN)/$(PYTEST) -m slow

# The tests on JetPack 6's versions. Needs micromamba.
test-floor: $(FLOOR)/.installed
	$(FLOOR)/bin/$(PYTEST) $(TESTS)

# The tests on the oldest release of each dependency that pyproject.toml allows. Needs micromamba.
test-lowest: $(LOWEST)/.installed
	OMP_NUM_THREADS=1 $(LOWEST)/bin/$(PYTEST) $(TESTS)

# Discovery, against a real Home Assistant. Needs micromamba.
test-home-assistant: $(READY) $(HOME_ASSISTANT)/.installed
	$(BIN)/pytest -m slow tests/streams/test_home_assistant.py

# Under 15 minutes, with no data. It writes runs/gpu-check.md. GPU_CHECK takes its options.
gpu-check: $(READY)
	$(BIN)/python tests/gpu_check.py $(GPU_CHECK)

# Half an hour. SOAK takes its options.
soak: $(READY)
	$(BIN)/python tests/soak.py $(SOAK)

# The page's script needs npm.
lint: $(READY) $(NODE)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	.ci/node_modules/.bin/eslint --config .ci/eslint.config.mjs streams/web tests/exporters

$(NODE): .ci/package.json
	npm install --prefix .ci --no-package-lock --no-audit --no-fund --silent
	touch $@

ifeq ($(JETSON),)
# With no GPU, torch is the CPU build if that can be had.
# opencv-python needs libGL, which servers lack. There, the headless build takes its place.
$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade pip
	index=$$($(BIN)/python .ci/torch_index.py); \
	{ [ -n "$$index" ] && $(BIN)/pip install "$$index" --editable '.[dev]'; } || $(BIN)/pip install --editable '.[dev]'
	@if $(BIN)/python -c 'import cv2' 2>&1 | grep -q 'cannot open shared object'; then \
		echo 'No desktop libraries here: installing headless OpenCV, which has no --show.'; \
		$(BIN)/pip uninstall --yes opencv-python opencv-python-headless && $(BIN)/pip install opencv-python-headless; \
	fi
	touch $@
else
# A Jetson's torch, OpenCV and ONNX Runtime are NVIDIA's builds, installed system-wide.
$(READY): pyproject.toml .venv/nvidia.txt
	$(PYTHON) -m venv --system-site-packages .venv
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/pip install --constraint .venv/nvidia.txt --editable '.[dev]'
	touch $@
endif

# Left to itself, pip would fetch a torchvision, and with it a torch that sees no GPU. JetPack 6's builds need numpy 1.
define PINS
import sys
from importlib.metadata import PackageNotFoundError, version
for name in ("torch", "torchvision"):
    try:
        print(f"{name}=={version(name)}")
    except PackageNotFoundError:
        sys.exit(f"Install NVIDIA's {name} first: see docs/gpu.md.")
print("numpy<2; python_version<'3.11'")
endef
export PINS

.venv/nvidia.txt:
	@mkdir -p .venv
	@$(PYTHON) -c "$$PINS" > $@

$(FLOOR)/.installed: pyproject.toml
	micromamba create --yes --quiet --prefix $(abspath $(FLOOR)) --channel conda-forge \
		python=3.10 pip 'numpy<2' pytorch-cpu=2.5 torchvision=0.20
	$(FLOOR)/bin/pip install --quiet 'numpy<2' 'torch==2.5.*' 'onnxruntime-gpu==1.20.*' 'transformers<5' --editable '.[dev]'
	touch $@

$(LOWEST)/.installed: pyproject.toml
	micromamba create --yes --quiet --prefix $(abspath $(LOWEST)) --channel conda-forge python=3.10 pip uv
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST)/bin/python --resolution lowest-direct --editable '.[dev]'
	touch $@

$(HOME_ASSISTANT)/.installed:
	micromamba create --yes --quiet --prefix $(abspath $(HOME_ASSISTANT)) --channel conda-forge python=3.14 pip
	$(HOME_ASSISTANT)/bin/pip install --quiet homeassistant paho-mqtt aiohasupervisor
	touch $@
