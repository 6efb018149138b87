-- state.db as releases of format 1 made it. Never edit.
CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
CREATE TABLE builds (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, scope TEXT NOT NULL,
  request BLOB, state TEXT NOT NULL, cancelled INTEGER NOT NULL, created_ms INTEGER NOT NULL,
  finished_ms INTEGER NOT NULL, report TEXT NOT NULL);
CREATE TABLE events (build INTEGER NOT NULL, sequence INTEGER NOT NULL, time_ms INTEGER NOT NULL,
  type TEXT NOT NULL, data TEXT NOT NULL, PRIMARY KEY (build, sequence));
CREATE TABLE results (action TEXT PRIMARY KEY, result BLOB NOT NULL, tool TEXT NOT NULL, wall_ms
  INTEGER NOT NULL, cpu_ms INTEGER NOT NULL, peak_bytes INTEGER NOT NULL, used_ms INTEGER NOT NULL);
CREATE TABLE records (id INTEGER PRIMARY KEY, scope TEXT NOT NULL, kind TEXT NOT NULL, key TEXT NOT
  NULL, subject TEXT NOT NULL, build INTEGER NOT NULL, created_ms INTEGER NOT NULL, value TEXT NOT
  NULL, blobs TEXT NOT NULL, ingredients TEXT NOT NULL);
CREATE INDEX unfinished_builds ON builds (id) WHERE finished_ms = 0;
CREATE INDEX records_by_key ON records (scope, kind, key);
PRAGMA user_version = 1;
