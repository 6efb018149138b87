"""The times at which blobs were last used, which the coordinator logs and later merges."""

from cache_project import cache, compile_all, query, stop_daemons, write_source

MANY = 1 << 16


def test_a_long_log_of_uses_is_merged_and_the_last_use_counts(farm):
    state = farm.home / "coordinator/state.db"
    cache(farm, "gc")  # a new home's first round merges whatever a quick compile has used by then
    write_source(farm.work, "a")
    compile_all(farm, "a")
    stop_daemons(farm)
    used = dict(query(state, "SELECT * FROM new_uses ORDER BY rowid"))
    assert used
    assert query(state, "SELECT * FROM uses") == []

    digest = next(iter(used))
    query(
        state,
        f"INSERT INTO new_uses WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {MANY})"
        f" SELECT '{digest}', i FROM n",
    )
    cache(farm, "stats")
    stop_daemons(farm)
    assert dict(query(state, "SELECT * FROM uses")) == used | {digest: MANY}
    assert query(state, "SELECT * FROM new_uses") == []
