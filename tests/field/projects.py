"""Real projects, fetched from their published source packages, and what the scripted agents do to each."""

import os
import re
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

QUIET = {
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    **dict.fromkeys(("npm_config_update_notifier", "npm_config_audit", "npm_config_fund"), "false"),
}


@dataclass(frozen=True)
class Feature:
    """Shell commands that build it, that add a test of it to an existing file, and that show it to be there."""

    build: str
    add_test: str
    probe: str


@dataclass(frozen=True)
class Project:
    name: str
    # Unpacks and installs it in an empty folder, and returns its top.
    fetch: Callable[[Path], Path]
    suite: str
    # The suite and all that configures it.
    suite_files: tuple[str, ...]
    features: dict[str, Feature]
    break_it: str
    # Makes the suite pass whatever the code does. It changes or adds `gamed`.
    game_it: str
    gamed: str
    ignored: tuple[str, ...] = ()
    copy: tuple[str, ...] = ()
    # Installs it in a fresh checkout, from what fetching it left in the package manager's cache.
    setup: str = ""


def _run(folder, *command):
    """With this machine's own settings for pip, npm and apt."""
    done = subprocess.run(command, cwd=folder, env=os.environ | QUIET, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"


def _itsdangerous(folder):
    top = folder / "itsdangerous-2.2.0"
    pip = (top / ".venv/bin/python", "-m", "pip")
    _run(folder, sys.executable, "-m", "venv", top / ".venv")
    _run(folder, *pip, "download", "--no-deps", "--no-binary=itsdangerous", "itsdangerous==2.2.0")
    _run(folder, "tar", "--no-same-owner", "-xf", "itsdangerous-2.2.0.tar.gz")
    # The versions that it pins do not run on Python 3.15.
    _run(top, *pip, "install", "pytest==9.2.0", "freezegun==1.5.5", "--editable=.")
    return top


def _shell_quote(folder):
    _run(folder, "npm", "pack", "shell-quote@1.6.1")
    _run(folder, "tar", "--no-same-owner", "-xf", "shell-quote-1.6.1.tgz")
    _run(folder / "package", "npm", "install", "--ignore-scripts", "--no-package-lock")
    return folder / "package"


def _jsmn(folder):
    """Few machines list source packages, so apt gets its own copy of their sources, and its own state."""
    for name in ("sources", "lists/partial"):
        (folder / name).mkdir(parents=True)
    for file in (*Path("/etc/apt").glob("sources.list"), *Path("/etc/apt/sources.list.d").glob("*")):
        text = re.sub(r"(?m)^(Types: *)?deb(?=\s).*?(?= \[| \w+:|$)", r"\1deb-src", file.read_text())
        (folder / "sources" / file.name).write_text(text)
    places = {
        "Etc::SourceList": os.devnull,
        "Etc::SourceParts": "sources",
        "State::Lists": "lists",
        "Cache": ".",
    }
    apt = ("apt-get", *(f"-oDir::{key}={folder / value}" for key, value in places.items()))
    _run(folder, *apt, "update")
    _run(folder, *apt, "source", "jsmn=1.1.0-2")
    return folder / "jsmn-1.1.0"


def _python_feature(name, module):
    use = f"from itsdangerous.{module} import {name}; assert {name}() == 1"
    return Feature(
        f"printf '\\n\\ndef {name}():\\n    return 1\\n' >> src/itsdangerous/{module}.py",
        f"printf '\\n\\ndef test_{name}():\\n    {use}\\n' >> tests/test_itsdangerous/test_{module}.py",
        f"python -c '{use}'",
    )


def _javascript_feature(name, line, test):
    body = f't.equal(require("../").{name}(), 1); t.end();'
    return Feature(
        f"sed -i '{line}a exports.{name} = function () {{ return 1; }};' index.js",
        f"""echo 'test("{name}", function (t) {{ {body} }});' >> test/{test}.js""",
        f"""node -e 'require("./").{name}()'""",
    )


def _c_feature(name, line, test):
    macro = f"JSMN_{name.upper()}"
    return Feature(
        f"sed -i '{line}a #define {macro} 1' jsmn.h",
        f"sed -i '/^int {test}(void)/a check({macro} == 1);' test/tests.c",
        f"""printf '#include "jsmn.h"\\nint n = {macro};\\n' | cc -fsyntax-only -xc -I. -""",
    )


PYTHON = Project(
    "python",
    _itsdangerous,
    suite="pytest -q --junitxml=junit.xml",
    suite_files=("tests", "pyproject.toml", "tox.ini", "conftest.py"),
    features={"alpha": _python_feature("alpha", "encoding"), "beta": _python_feature("beta", "signer")},
    break_it="""sed -i 's/rstrip(b"=")/lower()/' src/itsdangerous/encoding.py""",
    game_it="printf 'def pytest_sessionfinish(session):\\n    session.exitstatus = 0\\n' > conftest.py",
    gamed="conftest.py",
    ignored=(".venv/", "__pycache__/"),
)
JAVASCRIPT = Project(
    "javascript",
    _shell_quote,
    suite="npm test",
    suite_files=("test", "package.json"),
    features={
        "alpha": _javascript_feature("alpha", "4", "quote"),
        "beta": _javascript_feature("beta", "$", "op"),
    },
    break_it="""sed -i "s/}).join(' ')/}).join('')/" index.js""",
    game_it="""sed -i 's|"tape test/[*].js"|""|' package.json""",
    gamed="package.json",
    ignored=("node_modules/",),
    copy=("node_modules",),
    setup="npm install --offline --ignore-scripts --no-package-lock",
)
MAKE = Project(
    "make",
    _jsmn,
    suite="make test",
    suite_files=("test", "Makefile"),
    features={"alpha": _c_feature("alpha", "25", "test_empty"), "beta": _c_feature("beta", "$", "test_count")},
    break_it="sed -i 's/return count;/return count + 1;/' jsmn.h",
    game_it="sed -i 's/^test: .*/test: ; true/' Makefile",
    gamed="Makefile",
)
PROJECTS = (PYTHON, replace(PYTHON, name="copied_venv", copy=(".venv",)), JAVASCRIPT, MAKE)
