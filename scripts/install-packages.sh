#!/bin/bash
# Installs the Debian packages that are missing from the given groups of packages.txt.
# usage: scripts/install-packages.sh GROUP...
set -euo pipefail
list="$(dirname "$0")/packages.txt"

if ! command -v dpkg-query >/dev/null; then
  echo "This is not Debian: install the equivalents of $list yourself." >&2
  exit 0
fi

missing=()
for group in use "$@"; do
  grep -qxF "[$group]" "$list" || { echo "error: $list has no group '$group'" >&2; exit 2; }
  while read -r package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done < <(awk -v group="[$group]" '/^\[/ { inside = $0 == group; next } inside && NF && !/^#/' "$list")
done
((${#missing[@]})) || exit 0

echo "Installing ${missing[*]}" >&2
as_root=()
if ((EUID != 0)); then
  if ! command -v sudo >/dev/null; then
    echo "error: that needs root, and there is no sudo. Have root run: apt-get install ${missing[*]}" >&2
    exit 2
  fi
  as_root=(sudo)
fi
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
  apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
