#!/bin/sh
# Makes FOLDER/app, a repository with COUNT packages to migrate, and FOLDER/origin.git, its bare remote.
set -eu
folder=${1:?usage: scratch.sh FOLDER [COUNT]} count=${2:-40}
mkdir "$folder"
cd "$folder"
git init --quiet --bare origin.git
git init --quiet --initial-branch=main app
git -C app remote add origin "$PWD/origin.git"
cd app

cat > legacy.py <<'EOF'
def total(*numbers):
    """Deprecated: use sum."""
    return sum(numbers)
EOF

cat > check.sh <<'EOF'
# With a package's name: it is migrated, and its tests pass. With none: all tests pass.
set -e
if [ $# = 0 ]; then exec python3 -BS -m unittest -q packages/*/test_*.py; fi
if grep -q legacy "packages/$1/price.py"; then echo "price.py still uses legacy"; exit 1; fi
exec python3 -BS -m unittest -q "packages/$1"/test_*.py
EOF

number=0
while [ $((number += 1)) -le "$count" ]; do
  name=$(printf 'shop%02d' "$number")
  mkdir -p "packages/$name"
  cat > "packages/$name/price.py" <<EOF
import legacy


def price(net, tax):
    return legacy.total(net, tax, $number)
EOF
  cat > "packages/$name/test_price.py" <<EOF
import unittest

from packages.$name.price import price


class Price(unittest.TestCase):
    def test_the_fee_is_added(self):
        self.assertEqual(price(100, 20), $((120 + number)))
EOF
done

git add --all
git -c user.name=Example -c user.email=example@localhost commit --quiet --message="Add $count packages"
