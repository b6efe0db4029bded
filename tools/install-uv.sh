#!/bin/sh
# Usage: install-uv.sh VERSION FOLDER. Installs uv below FOLDER, an absolute path, with any pip or uv on PATH.
set -euf
package="uv==$1" target="$2"

# Leave the checkout, because pyenv would read .python-version and might offer no pip for it.
cd /

# The first python3 may be that of an activated virtual environment, which often has no pip.
IFS=:
for folder in $PATH; do
    if "$folder/python3" -m pip --version > /dev/null 2>&1; then
        exec "$folder/python3" -m pip install --quiet --target "$target" "$package"
    fi
done
if command -v uv > /dev/null; then
    exec uv pip install --quiet --target "$target" "$package"
fi
echo "No python3 on PATH has pip, and there is no uv. Install either, as with: sudo apt-get install python3-pip" >&2
exit 1
