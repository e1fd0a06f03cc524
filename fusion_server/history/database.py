"""The history's file and its schema."""

from __future__ import annotations

import hashlib
import os
import re
import sqlite3
from pathlib import Path

from common.errors import UserError
from common.site import Site

SCHEMA_VERSION = 1
APPLICATION_ID = 0x53474D54
SCHEMA = f"""
BEGIN;
CREATE TABLE sites (site INTEGER PRIMARY KEY, json TEXT NOT NULL UNIQUE);  -- which number kinds and cameras
CREATE TABLE tracks (
    block INTEGER PRIMARY KEY, site INTEGER NOT NULL, first REAL NOT NULL, last REAL NOT NULL, rows BLOB NOT NULL
);
CREATE TABLE observations (
    block INTEGER PRIMARY KEY, site INTEGER NOT NULL, first REAL NOT NULL, last REAL NOT NULL,
    frames BLOB NOT NULL, objects BLOB NOT NULL
);
CREATE TABLE events (
    number INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, type TEXT NOT NULL, place TEXT NOT NULL,
    id INTEGER NOT NULL, kind TEXT NOT NULL, x REAL NOT NULL, y REAL NOT NULL, direction TEXT, duration REAL
);
CREATE INDEX tracks_by_time ON tracks (last);
CREATE INDEX observations_by_time ON observations (last);
CREATE INDEX events_by_time ON events (time);
CREATE INDEX events_by_id ON events (id);
CREATE INDEX events_by_place ON events (place);
CREATE TABLE stays (id INTEGER, place TEXT, entered REAL, kind TEXT, x REAL, y REAL, PRIMARY KEY (id, place));
CREATE TRIGGER open_stay AFTER INSERT ON events WHEN new.type = 'enter'
    BEGIN REPLACE INTO stays VALUES (new.id, new.place, new.time, new.kind, new.x, new.y); END;
CREATE TRIGGER close_stay AFTER INSERT ON events WHEN new.type = 'leave'
    BEGIN DELETE FROM stays WHERE id = new.id AND place = new.place; END;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""
CLOSE_STAYS = """
INSERT INTO events (time, type, place, id, kind, x, y, duration)
SELECT ended, 'leave', place, id, kind, x, y, round(ended - entered, 3)
FROM stays, (SELECT max(?, max(time)) AS ended FROM events) WHERE ended NOT NULL
"""


def history_file(site: Site) -> Path:
    """Where the site file says, or else in the user's state folder, under a name for the site file's folder."""
    if site.history.path:
        return site.path(site.history.path)
    folder, state = site.path(".").resolve(), Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    name = re.sub(r"[^\w-]", "_", site.name)[:40]
    return state / "sigmatrack" / f"{name}-{hashlib.sha256(bytes(folder)).hexdigest()[:8]}.sqlite"


def connect(path: Path, writing: bool = False) -> sqlite3.Connection:
    """A write-ahead log keeps the file whole through a kill or a power cut, and lets readers in beside the writer."""
    if not writing and not path.is_file():
        raise UserError(f"there is no history at {path}; run the server first, or name the file")
    link = None
    try:
        link = sqlite3.connect(
            f"{path.resolve().as_uri()}?mode={'rwc' if writing else 'ro'}", uri=True, check_same_thread=False
        )
        ours, version, tables = (
            link.execute(query).fetchone()[0]
            for query in ("PRAGMA application_id", "PRAGMA user_version", "SELECT count(*) FROM sqlite_master")
        )
        if writing and not tables:
            link.execute("PRAGMA journal_mode = WAL")
            link.executescript(SCHEMA)
        elif (ours, version) != (APPLICATION_ID, SCHEMA_VERSION):
            cause = (
                f"has schema {version}; upgrade Sigmatrack"
                if ours == APPLICATION_ID
                else "is no history; name another file"
            )
            raise UserError(f"{path} {cause}")
        link.executescript("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 33554432")
    except (sqlite3.Error, UserError):
        if link:
            link.close()
        raise
    return link
