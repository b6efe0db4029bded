#!/bin/sh
# The tests use these programs for real. As root on Debian or Ubuntu, install those that are missing.
set -eu

missing=
for program in sqlite3 tmux chromium git-crypt git-lfs gh cmake socat; do
    command -v "$program" > /dev/null || missing="$missing $program"
done
# Claude Code's sandbox.
[ "$(uname)" != Linux ] || command -v bwrap > /dev/null || missing="$missing bubblewrap"
[ -n "$missing" ] || exit 0

if [ "$(id -u)" != 0 ] || ! command -v apt-get > /dev/null; then
    echo "The tests need:$missing. Install that, as with: sudo apt-get install$missing" >&2
    exit 1
fi
apt-get update -qq
# shellcheck disable=SC2086
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $missing
