#!/bin/bash
# Checks format and lint of all C++, shell and Python. It needs the build that scripts/test.sh makes.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install-packages.sh lint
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

# Kernel files repeat for each instruction set; checking one is enough.
files '*.cpp' | xargs -d '\n' -P "$(nproc)" -n 4 \
  clang-tidy-19 -p build --quiet --extra-arg=-fno-caret-diagnostics --extra-arg=-DHWY_COMPILE_ONLY_STATIC
echo "Format and lint are clean."
