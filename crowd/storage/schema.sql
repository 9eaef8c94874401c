CREATE TABLE settings (json TEXT NOT NULL);

CREATE TABLE songs (
    title TEXT PRIMARY KEY,
    json TEXT NOT NULL
);

CREATE TABLE clips (
    id INTEGER PRIMARY KEY,
    song TEXT NOT NULL REFERENCES songs,
    start_s REAL NOT NULL,
    end_s REAL NOT NULL,
    batch TEXT NOT NULL,
    task INTEGER,  -- NULL for an imported clip
    expected TEXT,  -- a hidden clip's accepted times, as JSON; NULL for any other clip
    UNIQUE (song, start_s)
);
CREATE INDEX clips_by_task ON clips (task);

CREATE TABLE listeners (
    id INTEGER PRIMARY KEY,
    pseudonym TEXT NOT NULL UNIQUE,
    worker TEXT,  -- platform and worker id, never exported
    source TEXT NOT NULL,
    batch TEXT,
    screening TEXT,  -- 'passed', 'failed', or NULL while undecided
    attempts INTEGER NOT NULL DEFAULT 0,
    practised INTEGER NOT NULL DEFAULT 0,
    submitted INTEGER NOT NULL DEFAULT 0,  -- 1 after the first completed task
    musician INTEGER,
    survey TEXT,
    verdict TEXT  -- 'accepted' or 'rejected' if imported with the answers, else NULL
);

-- A session: one listener's attempt at one task on the site.
CREATE TABLE visits (
    token TEXT PRIMARY KEY,
    listener INTEGER NOT NULL REFERENCES listeners,
    link TEXT NOT NULL,
    task INTEGER,
    active_at REAL,
    done INTEGER NOT NULL DEFAULT 0,
    UNIQUE (listener, task)
);
CREATE INDEX visits_by_task ON visits (task, done, active_at);

CREATE TABLE answers (
    listener INTEGER NOT NULL REFERENCES listeners,
    clip INTEGER NOT NULL REFERENCES clips,
    time_s REAL,  -- seconds from the clip's start, or NULL for "no change"
    PRIMARY KEY (listener, clip)
) WITHOUT ROWID;

CREATE TABLE hits (
    token TEXT PRIMARY KEY,
    hit_id TEXT NOT NULL,
    live INTEGER NOT NULL
);
