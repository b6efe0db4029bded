def test_gc_commits_before_it_trusts_what_the_store_lacks(local):
    local.client.gc(0)
    with closing(sqlite3.connect(local.product.home / "graphx.db")) as watcher:
        before = watcher.execute("PRAGMA data_version").fetchall()
        local.client.gc(0)
        assert watcher.execute("PRAGMA data_version").fetchall() != before
