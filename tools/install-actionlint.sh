#!/bin/sh
# Usage: install-actionlint.sh VERSION FOLDER. Puts actionlint at FOLDER/bin/actionlint. FOLDER is an absolute path.
set -eu
version="$1" target="$2"

if found=$(command -v actionlint); then
    mkdir -p "$target/bin"
    exec ln -sf "$found" "$target/bin/actionlint"
fi
for installer in micromamba mamba conda; do
    if command -v "$installer" > /dev/null; then
        exec "$installer" create --quiet --yes --prefix "$target" --override-channels -c conda-forge "actionlint=$version"
    fi
done
if command -v go > /dev/null; then
    GOBIN="$target/bin" exec go install "github.com/rhysd/actionlint/cmd/actionlint@v$version"
fi
echo "The tests need actionlint. Install it, as with \`brew install actionlint\`, or else micromamba or Go." >&2
exit 1
