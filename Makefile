PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

# A Jetson's torch, OpenCV and ONNX Runtime are NVIDIA's builds, installed system-wide.
VENV_FLAGS := $(if $(findstring tegra,$(shell uname -r)),--system-site-packages)

.PHONY: install demo test lint

install: $(READY)

demo: $(READY)
	$(BIN)/edgeunidg demo

test: $(READY)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# opencv-python needs libGL, which servers lack. There, the headless build takes its place.
$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV_FLAGS) .venv
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/pip install --editable '.[dev]'
	@if $(BIN)/python -c 'import cv2' 2>&1 | grep -q 'cannot open shared object'; then \
		echo 'No desktop libraries here: installing headless OpenCV, which has no --show.'; \
		$(BIN)/pip uninstall --yes opencv-python opencv-python-headless && $(BIN)/pip install opencv-python-headless; \
	fi
	touch $@
