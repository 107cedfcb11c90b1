#!/bin/sh
# Usage: light/start.sh [OPTIONS]. Runs `edgeunidg start` in the present folder, from the clone's light install.
# It makes that install first, and again once the clone has changed.
set -eu
here=$(cd "$(dirname "$0")" && pwd -P)
target=$(dirname "$here")/.venv-light
if [ ! -e "$target/.installed" ] ||
    [ -n "$(find -L "$here/pyproject.toml" "$here/edgeunidg" -name __pycache__ -prune -o -type f -newer "$target/.installed" -print)" ]; then
    echo "Installing into $target, which takes about a minute." >&2
    "$here/install.sh" "$target"
fi
exec "$target/bin/edgeunidg" start "$@"
