-- state.db as releases of format 7 made it. Never edit.
CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
CREATE TABLE builds (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, scope TEXT NOT NULL,
  request BLOB, state TEXT NOT NULL, cancelled INTEGER NOT NULL, created_ms INTEGER NOT NULL,
  finished_ms INTEGER NOT NULL, report TEXT NOT NULL);
CREATE TABLE events (build INTEGER NOT NULL, sequence INTEGER NOT NULL, time_ms INTEGER NOT NULL,
  type TEXT NOT NULL, data TEXT NOT NULL, name TEXT, PRIMARY KEY (build, sequence));
CREATE TABLE results (action TEXT PRIMARY KEY, result BLOB NOT NULL, tool TEXT NOT NULL, wall_ms
  INTEGER NOT NULL, cpu_ms INTEGER NOT NULL, peak_bytes INTEGER NOT NULL, used_ms INTEGER NOT NULL,
  checksum TEXT NOT NULL DEFAULT '');
CREATE TABLE records (id INTEGER PRIMARY KEY, scope TEXT NOT NULL, kind TEXT NOT NULL, key TEXT NOT
  NULL, subject TEXT NOT NULL, build INTEGER NOT NULL, created_ms INTEGER NOT NULL, value TEXT NOT
  NULL, blobs TEXT NOT NULL, ingredients TEXT NOT NULL, name TEXT GENERATED ALWAYS AS
  (substr(subject, length(rtrim(subject, replace(subject, '/', ''))) + 1)) VIRTUAL, steps TEXT NOT
  NULL DEFAULT '', used_ms INTEGER NOT NULL DEFAULT 0, checksum TEXT NOT NULL DEFAULT '');
CREATE TABLE uses (digest TEXT PRIMARY KEY, used_ms INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE removals (key TEXT NOT NULL, time_ms INTEGER NOT NULL, reason TEXT NOT NULL);
CREATE TABLE wheels (id INTEGER PRIMARY KEY AUTOINCREMENT, build INTEGER NOT NULL, tag TEXT NOT
  NULL, name TEXT NOT NULL, project TEXT NOT NULL, source TEXT NOT NULL, entry TEXT NOT NULL, files
  TEXT NOT NULL, failed INTEGER NOT NULL, listed_ms INTEGER NOT NULL DEFAULT 0, turn INTEGER NOT
  NULL DEFAULT 0, yanked TEXT, UNIQUE (tag, name));
CREATE TABLE step_costs (key TEXT PRIMARY KEY, guess_ms INTEGER NOT NULL, guess_bytes INTEGER NOT
  NULL, wall_ms INTEGER NOT NULL, peak_bytes INTEGER NOT NULL, learned_ms INTEGER NOT NULL) WITHOUT
  ROWID;
CREATE TABLE barred_workers (name TEXT PRIMARY KEY, removed INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE checks (sha256 TEXT NOT NULL, scope TEXT NOT NULL, gpu TEXT NOT NULL, key TEXT NOT
  NULL, failed INTEGER NOT NULL, result TEXT NOT NULL, PRIMARY KEY (sha256, scope, gpu));
CREATE TABLE new_uses (digest TEXT NOT NULL, used_ms INTEGER NOT NULL);
CREATE INDEX unfinished_builds ON builds (id) WHERE finished_ms = 0;
CREATE INDEX events_by_name ON events (name, build) WHERE name IS NOT NULL;
CREATE INDEX records_by_name ON records (name);
CREATE INDEX records_by_key ON records (key);
CREATE INDEX wheels_by_project ON wheels (project);
CREATE INDEX wheels_by_build ON wheels (build);
PRAGMA user_version = 7;
