#!/bin/sh
# Usage: light/install.sh [FOLDER]. Makes a virtual environment with the page, teaching and exports, but no torch. See docs/light.md.
set -eu
target=${1:-.venv-light}
if [ -n "$(ls -A "$target" 2>/dev/null)" ] && [ ! -e "$target/.light" ]; then
    echo "Error: $target exists, and is not a light install. Name a new folder." >&2
    exit 2
fi
source=$(mktemp -d)
trap 'rm -rf "$source"' EXIT
cp -RL "$(dirname "$0")/pyproject.toml" "$(dirname "$0")/edgeunidg" "$source"

mkdir -p "$target"
touch "$target/.light"
rm -f "$target/.installed"
case $(uname -r) in
*tegra*) # A Jetson's OpenCV and ONNX Runtime are NVIDIA's builds, installed system-wide. JetPack 6's need numpy 1.
    "${PYTHON:-python3}" -m venv --system-site-packages "$target"
    "$target/bin/python" -m pip install --quiet --no-compile "$source" "numpy<2; python_version<'3.11'"
    ;;
*)
    "${PYTHON:-python3}" -m venv "$target"
    "$target/bin/python" -m pip install --quiet --no-compile "$source"
    "$target/bin/python" -m pip uninstall --quiet --quiet --yes setuptools
    ;;
esac

# Nothing here uses pip, ONNX Runtime's tools or its library for C programs, numpy's tests, or most of the byte code.
"$target/bin/python" -m pip uninstall --quiet --quiet --yes pip
for unused in 'capi/libonnxruntime.so*' quantization tools transformers; do
    rm -rf "$target"/lib/python*/site-packages/onnxruntime/$unused
done
find "$target"/lib/python*/site-packages -type d \( -name __pycache__ -o -path '*/numpy/*' -name tests \) -prune -exec rm -rf {} +
# Many of the libraries in wheels are padded with megabytes of zeros, which need no room on disk.
find "$target"/lib/python*/site-packages -type f -path '*.libs/*' -exec fallocate --dig-holes {} \; 2>/dev/null || true
# This compiles what a site does use, for a service that cannot write here.
env -u PYTHONDONTWRITEBYTECODE "$target/bin/python" -I -c \
    'import av, cv2, onnxruntime, edgeunidg.cli.app, edgeunidg.cli.supervisor'
touch "$target/.installed"
echo "Installed. The command is $target/bin/edgeunidg" >&2
