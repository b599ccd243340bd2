"""The tables. `PRAGMA user_version` counts the migrations applied: add new ones at the end, and never edit one."""

MIGRATIONS = (
    """
    CREATE TABLE captures (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        digest TEXT NOT NULL,
        stated TEXT,            -- the patient that the file named, which an assignment can overrule
        made REAL NOT NULL,
        original TEXT,          -- the name of its copy among the originals
        camera TEXT NOT NULL,
        outcome TEXT NOT NULL,
        visit TEXT,
        held INTEGER NOT NULL,
        corrected_by TEXT,
        record TEXT NOT NULL
    );
    CREATE INDEX captures_by_digest ON captures (digest);
    CREATE INDEX captures_by_visit ON captures (visit) WHERE visit IS NOT NULL;
    CREATE INDEX captures_held ON captures (seq) WHERE held AND corrected_by IS NULL;

    -- Running totals, so that the status costs the same with a million results.
    CREATE TABLE totals (
        camera TEXT, outcome TEXT, count INTEGER NOT NULL, PRIMARY KEY (camera, outcome)
    ) WITHOUT ROWID;
    CREATE TRIGGER count_capture AFTER INSERT ON captures BEGIN
        INSERT INTO totals VALUES (new.camera, new.outcome, 1) ON CONFLICT DO UPDATE SET count = count + 1;
    END;

    CREATE TABLE visits (
        id TEXT PRIMARY KEY,
        patient TEXT NOT NULL,
        camera TEXT NOT NULL,   -- where the patient sat last
        backlog INTEGER NOT NULL,
        day TEXT,
        opened REAL NOT NULL,
        latest REAL NOT NULL,   -- when its newest capture was made
        touched REAL NOT NULL,  -- when it last changed; the deadline runs from here
        closed REAL,
        closed_by TEXT,
        revision INTEGER NOT NULL
    );
    CREATE INDEX visits_by_patient ON visits (patient);
    CREATE INDEX visits_open ON visits (camera) WHERE closed IS NULL;

    -- The spans of time in which a trigger named a camera's patient.
    CREATE TABLE triggers (camera TEXT NOT NULL, since REAL NOT NULL, until REAL NOT NULL, visit TEXT NOT NULL);
    CREATE INDEX triggers_by_time ON triggers (camera, until);
    CREATE TABLE commands (id TEXT PRIMARY KEY, reply TEXT NOT NULL);

    CREATE TABLE folders (camera TEXT PRIMARY KEY, path BLOB NOT NULL, started REAL NOT NULL, mount BLOB NOT NULL);
    CREATE TABLE files (
        camera TEXT, folder BLOB, name BLOB,
        size INTEGER NOT NULL,
        modified INTEGER NOT NULL,
        checksum INTEGER,
        capture TEXT,           -- null: found at the camera's first start, and not screened yet
        PRIMARY KEY (camera, folder, name)
    ) WITHOUT ROWID;

    CREATE TABLE sinks (
        name TEXT PRIMARY KEY,
        kinds TEXT NOT NULL,    -- a JSON list; empty once the sink has left the settings
        backlog INTEGER NOT NULL,
        waiting INTEGER NOT NULL DEFAULT 0,
        set_aside INTEGER NOT NULL DEFAULT 0
    );
    CREATE TABLE outbox (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        sink TEXT NOT NULL,
        kind TEXT NOT NULL,
        id TEXT NOT NULL,
        body TEXT NOT NULL,
        tries INTEGER NOT NULL DEFAULT 0,
        set_aside INTEGER NOT NULL DEFAULT 0,
        error TEXT
    );
    CREATE INDEX outbox_in_turn ON outbox (sink, set_aside, tries, seq);
    CREATE TRIGGER count_queued AFTER INSERT ON outbox BEGIN
        UPDATE sinks SET waiting = waiting + 1 WHERE name = new.sink;
    END;
    CREATE TRIGGER count_set_aside AFTER UPDATE OF set_aside ON outbox BEGIN
        UPDATE sinks SET waiting = waiting + old.set_aside - new.set_aside,
                         set_aside = set_aside - old.set_aside + new.set_aside WHERE name = new.sink;
    END;
    CREATE TRIGGER count_cleared AFTER DELETE ON outbox BEGIN
        UPDATE sinks SET waiting = waiting - 1 + old.set_aside, set_aside = set_aside - old.set_aside
        WHERE name = old.sink;
    END;
    """,
)
