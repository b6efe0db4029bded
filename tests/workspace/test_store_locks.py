"""A command may query GraphX's store. The host must not open that file as one of the command's scripts."""

from tests.branches.scenes import checked, on_branch
from tests.support.repository import write_files

COUNT = """
import sqlite3, sys
store = sqlite3.connect(sys.argv[1])
print(*store.execute("SELECT count(*) FROM attempts").fetchone())
store.close()
"""


def test_later_steps_are_stored_after_a_command_in_a_worktree_has_read_the_store(local):
    write_files(local.outside, {"count.py": COUNT})
    count = f"cd $OUTSIDE; python3 count.py {local.product.home}/graphx.db >> counts"
    assert on_branch(local, checked(f"touch new; {count}", count))["outcome"] == "success"
    assert (local.outside / "counts").read_text().split()[:2] == ["1", "2"]
