#!/bin/bash
# Checks format and lint of all C++, shell and Python.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install-packages.sh build test lint
files() { git ls-files --cached --others --exclude-standard -- "$@"; }
starting_with() {
  files | while read -r file; do
    if [[ -f $file ]] && read -r line <"$file" && [[ $line == "$1" ]]; then echo "$file"; fi
  done
}
python_files() { { files '*.py'; starting_with '#!/usr/bin/python3'; } | sort -u; }

files '*.cpp' '*.h' | xargs -d '\n' clang-format-19 --dry-run --Werror
starting_with '#!/bin/bash' | xargs -d '\n' shellcheck
python_files | xargs -d '\n' /usr/bin/python3 -m flake8
python_files | grep -v '^tests/' | xargs -d '\n' /usr/bin/python3 -m mypy

# Parsing headers is most of clang-tidy's time, so it reads the sources as a unity build joins them.
# Kernel files repeat for each instruction set; checking one is enough.
cmake -B build/lint -G Ninja --log-level=WARNING -DSHARDGRAD_BUILD_TESTS=ON -DCMAKE_UNITY_BUILD=ON \
  -DCMAKE_UNITY_BUILD_BATCH_SIZE=16
run-clang-tidy-19 -p build/lint -quiet -j "$(nproc)" -config-file .clang-tidy \
  -extra-arg=-fno-caret-diagnostics -extra-arg=-DHWY_COMPILE_ONLY_STATIC
echo "Format and lint are clean."
