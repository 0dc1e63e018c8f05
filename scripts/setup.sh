#!/usr/bin/env bash
# Installs this checkout into .venv. With --dev, adds what the tests and linters need.
set -euo pipefail
cd "$(dirname "$0")/.."

case "${1:-}" in
  "") package=. ;;
  --dev) package=".[dev]" ;;
  *) echo "usage: scripts/setup.sh [--dev]" >&2; exit 2 ;;
esac

python=${PYTHON:-python3}
if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
  echo "error: codegen needs Python 3.11 or later; set PYTHON to one" >&2
  exit 2
fi

wanted=$(pwd && cksum pyproject.toml constraints.txt)
stamp=.venv/installed${1:-}
[[ -f $stamp && $(<"$stamp") == "$wanted" ]] && exit

echo "Installing into .venv" >&2
[[ -x .venv/bin/pip ]] || "$python" -m venv .venv
install() { .venv/bin/python -m pip install --quiet "$@"; }
if [[ ${1:-} == --dev ]]; then
  # A CUDA build of torch pins a Triton of its own, so torch goes first and ours replaces that.
  install "$(grep '^torch==' constraints.txt)"
fi
install --constraint constraints.txt --editable "$package"
# pip compiles no bytecode for an editable install.
.venv/bin/python -m compileall -q ir gen src/codegen/__init__.py
echo "$wanted" >"$stamp"
