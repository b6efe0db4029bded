#!/bin/sh
# Usage: install-agents.sh FOLDER. Installs what agents/package-lock.json pins in FOLDER, an absolute path.
set -eu
source="$(cd "$(dirname "$0")" && pwd)/agents" target="$1"

# Checkouts may share the folder, and each has a lock file of its own age.
if [ -e "$target/.installed" ] && cmp -s "$source/package-lock.json" "$target/package-lock.json"; then
    exec touch "$target/.installed"
fi
rm -f "$target/.installed"
mkdir -p "$target"
cp "$source/package.json" "$source/package-lock.json" "$source/.npmrc" "$target"
cd "$target"
npm ci --silent --no-audit --no-fund --ignore-scripts
touch .installed
