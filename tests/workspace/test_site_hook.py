"""A Python in a worktree that works out a path to the user's checkout as it runs."""

import shutil
import sys

from tests.support.repository import write_files
from tests.workspace.test_redirects import PROJECT, activated, edit, editable_venv, shell

FIND = "import os, runpy, sys\nsource = os.environ['HOME'] + open('settings').read()\n"
PROGRAMS = {
    "added.py": FIND + "sys.path.insert(0, source)\nfrom shop.price import main\nmain()",
    "entered.py": FIND + "os.chdir(source)\nsys.path.insert(0, '')\nfrom shop.price import main\nmain()",
    "deleted.py": FIND + "sys.path.append(source)\nimport shop.tax",
    "by_path.py": FIND + "try: runpy.run_path(source + '/shop/price.py')['main']()\nexcept Exception: pass",
    "conftest.py": FIND + "sys.path.insert(0, source)",
    "test_price.py": "from shop.price import main\ndef test_price(capsys):\n"
    "    main()\n    assert capsys.readouterr().out == 'agent\\n'",
    "settings": "/repo/src",
}


def test_a_path_to_the_checkout_that_a_program_works_out_imports_the_worktrees_code(bench):
    repo = bench.repository(PROJECT | PROGRAMS)
    work = bench.checkout(repo)

    def run(arguments):
        return shell(bench, work, f"{sys.executable} {arguments}", HOME=repo.parent)

    assert run("by_path.py") == "user"
    edit(work)
    assert (run("added.py"), run("entered.py")) == ("agent", "agent")
    assert "1 passed" in run("-m pytest -q test_price.py")
    assert "No module named 'shop.tax'" in run("deleted.py")
    assert run("by_path.py").startswith(f"graphx: {repo}/src/shop/price.py is your checkout's")
    shutil.rmtree(work / "src")
    assert "No module named 'shop'" in run("added.py")


def test_a_tool_among_the_checkouts_installed_packages_still_imports_its_own_modules(bench):
    repo = bench.repository(PROJECT)
    write_files(repo, {"node_modules/gyp/main.py": "import part", "node_modules/gyp/part.py": "print('gyp')"})
    assert shell(bench, bench.checkout(repo), f"{sys.executable} {repo}/node_modules/gyp/main.py") == "gyp"


def test_a_worktrees_own_venv_redirects_later_paths_even_without_pythonpath(bench):
    repo = bench.repository(PROJECT | PROGRAMS)
    variables = activated(editable_venv(bench.folder / "venv", repo)) | {"HOME": repo.parent}
    work = bench.checkout(repo)
    edit(work)
    for start in ("PYTHONPATH=tests python", "python -I"):
        assert shell(bench, work, f"{start} added.py", **variables) == "agent"
