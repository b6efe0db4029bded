#!/bin/sh
# Usage: install-agents.sh FOLDER. Installs what agents/package-lock.json pins in FOLDER, an absolute path,
# and puts the Node that those programs need at FOLDER/node/bin/node.
set -eu
source="$(cd "$(dirname "$0")" && pwd)/agents" target="$1"
wanted=22

install_node() {
    if [ "$(node -p 'parseInt(process.versions.node)' 2> /dev/null || echo 0)" -ge $wanted ]; then
        mkdir -p "$target/node/bin"
        ln -sf "$(node -p process.execPath)" "$target/node/bin/node"
        return
    fi
    for installer in micromamba mamba conda; do
        if command -v "$installer" > /dev/null; then
            "$installer" create --quiet --yes --prefix "$target/node" --override-channels -c conda-forge "nodejs=$wanted"
            return
        fi
    done
    echo "The tests of Claude Code need Node $wanted or later. Install it, or else micromamba." >&2
    exit 1
}

# Checkouts may share the folder, and each has a lock file of its own age.
if [ -e "$target/.installed" ] && cmp -s "$source/package-lock.json" "$target/package-lock.json"; then
    exec touch "$target/.installed"
fi
rm -f "$target/.installed"
mkdir -p "$target"
[ -x "$target/node/bin/node" ] || install_node
cp "$source/package.json" "$source/package-lock.json" "$source/.npmrc" "$target"
cd "$target"
PATH="$target/node/bin:$PATH" npm ci --silent --no-audit --no-fund --ignore-scripts
touch .installed
