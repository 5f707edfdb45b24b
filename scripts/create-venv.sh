#!/bin/sh
# Create .venv with the Python that .python-version names, unless it already has that version.
# PYTHON selects the interpreter. With --check, only report by exit status whether .venv is usable.
set -eu

version=$(cat .python-version)

# Runs the interpreter, because a pyenv shim exists even where its version is inactive.
# Free-threaded builds are excluded: several dependencies have no wheels for them.
is_supported_python() {
  "$1" -c '
import sys, sysconfig
matches = "%d.%d" % sys.version_info[:2] == sys.argv[1]
sys.exit(not matches or bool(sysconfig.get_config_var("Py_GIL_DISABLED")))' "$version" 2>/dev/null
}

list_candidates() {
  for name in "python$version" python3 python; do
    printf '%s\n' "$PATH" | tr : '\n' | sed "s|\$|/$name|"
  done
  PYENV_VERSION=$version pyenv which python 2>/dev/null || true
  uv python find --system "$version" 2>/dev/null || true
}

find_python() {
  list_candidates | while IFS= read -r candidate; do
    if is_supported_python "$candidate"; then
      printf '%s\n' "$candidate"
      break
    fi
  done
}

if is_supported_python .venv/bin/python && [ -x .venv/bin/pip ]; then
  exit 0
elif [ "${1:-}" = --check ]; then
  exit 1
fi

python=${PYTHON:-$(find_python)}
if ! is_supported_python "$python"; then
  echo "dentseg needs Python $version${PYTHON:+, which PYTHON=$PYTHON is not}:" \
    "run \`uv python install $version\` or \`pyenv install $version\`, or set PYTHON to its path." >&2
  exit 1
fi
# Resolved first, since the candidate may lie in the .venv that is about to be cleared.
python=$("$python" -c 'import os, sys; print(os.path.realpath(sys.executable))')
if [ -e .venv ]; then
  echo "Replacing .venv, which is not a Python $version environment with pip."
fi
if [ -L .venv ]; then
  rm .venv  # only the link: --clear would empty the environment that it points to
fi
"$python" -m venv --clear .venv
