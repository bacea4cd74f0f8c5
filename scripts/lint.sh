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
python_files() { { files '*.py' '*.pyi'; starting_with '#!/usr/bin/python3'; starting_with '#!/usr/bin/env python3'; } | sort -u; }

files '*.cpp' '*.c' '*.h' | xargs -d '\n' clang-format-19 --dry-run --Werror
starting_with '#!/bin/bash' | xargs -d '\n' shellcheck scripts/route.sh
python_files | xargs -d '\n' /usr/bin/python3 -m flake8
python_files | grep -v '^tests/' | xargs -d '\n' /usr/bin/python3 -m mypy

# Kernel files repeat for each instruction set; checking one is enough.
cmake -B build/lint -G Ninja --log-level=WARNING -DSHARDGRAD_BUILD_TESTS=ON
run-clang-tidy-19 -p build/lint -quiet -j "$(nproc)" -config-file .clang-tidy \
  -extra-arg=-fno-caret-diagnostics -extra-arg=-DHWY_COMPILE_ONLY_STATIC
# Debian has no Arrow.
scripts/in-conda true
printf '%s\n' io/sources/packed/parquet_{reader,writer}.cpp |
  xargs -P 2 -I FILE clang-tidy-19 --quiet FILE -- \
  -std=c++20 -Wall -Wextra -Wno-missing-field-initializers -Ibuild/lint/include -idirafter build-conda/env/include
clang-tidy-19 --quiet apps/examples/score.c -- -Wall -Wextra -Iapps/capi
echo "Format and lint are clean."
