"""The thread that writes history. Whatever befalls the disk, the tracker never waits for it."""

from __future__ import annotations

import fcntl
import logging
import math
import queue
import sqlite3
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

from common.errors import UserError
from common.observations import Array
from common.settings import TrackerSettings
from common.site import Site
from fusion_server.core.engine import Frame
from fusion_server.events import EVENT_KEYS, Event
from fusion_server.history.blocks import pack_frames, pack_tracks
from fusion_server.history.database import CLOSE_STAYS, connect

log = logging.getLogger(__name__)

QUEUE_BATCHES = 50
COMPLAIN_S = 60.0
TRIM_BLOCKS = 50  # at a time, beyond those just written


@dataclass
class Batch:
    frames: list[Frame] = field(default_factory=list)
    reports: list[tuple[float, Array]] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)


def stored_site(site: Site, settings: TrackerSettings) -> str:
    """What a replay needs, and nothing that could hold a password."""
    cameras = {name: {"source", "fps", "delay"} for name in site.cameras}
    left_out = {"cameras": cameras} | dict.fromkeys(("mqtt", "history", "model", "motion", "plan"), True)
    return site.model_copy(update={"tracker": settings}).model_dump_json(exclude=left_out, exclude_none=True)


class HistoryFile:
    """The file, open for writing. One server at a time may have it."""

    def __init__(self, path: Path, site: Site, settings: TrackerSettings) -> None:
        self._limits, self._link = site.history, connect(path, writing=True)
        with self._link as link:
            link.execute("INSERT OR IGNORE INTO sites (json) VALUES (?)", [text := stored_site(site, settings)])
        self._site = link.execute("SELECT site FROM sites WHERE json = ?", [text]).fetchone()[0]
        lasts = (link.execute(f"SELECT max(last) FROM {table}").fetchone()[0] for table in ("tracks", "observations"))
        self.last_s: float = max((each for each in lasts if each is not None), default=-math.inf)
        with link:  # those whom a crash left inside a zone
            link.execute(CLOSE_STAYS, [self.last_s])

    def write(self, batch: Batch) -> None:
        self.last_s = batch.frames[-1].time_s if batch.frames else self.last_s
        with self._link:  # first and by itself, since it may make the room that a full disk lacks
            self._trim()
        with self._link as link:
            if frames := batch.frames:
                row = self._site, frames[0].time_s, frames[-1].time_s, *(each.tobytes() for each in pack_frames(frames))
                link.execute(
                    "INSERT INTO observations (site, first, last, frames, objects) VALUES (?, ?, ?, ?, ?)", row
                )
            if reports := [(time_s, report) for time_s, report in batch.reports if len(report)]:
                row = self._site, reports[0][0], reports[-1][0], pack_tracks(reports).tobytes()
                link.execute("INSERT INTO tracks (site, first, last, rows) VALUES (?, ?, ?, ?)", row)
            columns, marks = ", ".join(EVENT_KEYS), ", ".join(f":{key}" for key in EVENT_KEYS)
            link.executemany(f"INSERT INTO events ({columns}) VALUES ({marks})", batch.events)

    def _trim(self) -> None:
        """Drop the oldest, a little at a time. Their pages are used again, so the file stops growing."""
        link = self._link
        pages, free, size = (
            link.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
        )
        oldest = [
            last for (last,) in link.execute("SELECT last FROM observations ORDER BY last LIMIT ?", [TRIM_BLOCKS])
        ]
        until_s = self.last_s - 86400 * self._limits.days
        if len(oldest) > 1 and (pages - free) * size > 1e9 * self._limits.gigabytes:
            until_s = max(until_s, oldest[min(len(oldest) - 2, 2 + (pages - free) * size // 100_000_000)])
        if oldest and oldest[0] <= until_s:
            for table, column in (("observations", "last"), ("tracks", "last"), ("events", "time")):
                link.execute(f"DELETE FROM {table} WHERE {column} <= ?", [min(until_s, oldest[-1])])

    def close(self) -> None:
        self._link.close()


class HistoryWriter:
    def __init__(self, path: Path, site: Site, settings: TrackerSettings) -> None:
        self.path, self._arguments = path, (path, site, settings)
        self.trouble: str | None = None
        self._complained_s = -math.inf
        self._lock: TextIO | None = None
        self._file: HistoryFile | None = None
        try:
            self._file = self._open()
        except BlockingIOError:
            raise UserError(f"another server writes {path}; stop it, or give this one its own --history") from None
        except (sqlite3.OperationalError, OSError) as error:
            self._fail(str(error))
        except sqlite3.DatabaseError as error:
            raise UserError(f"{path} is no history ({error}); move it away, or name another with --history") from None
        self.last_s = self._file.last_s if self._file else -math.inf
        self._queue: queue.Queue[Batch | None] = queue.Queue(QUEUE_BATCHES)
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def _open(self) -> HistoryFile:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.touch(0o600)  # where people were is nobody else's business; the log takes this mode too
        self._lock = self._lock or self.path.with_name(self.path.name + ".lock").open("w")
        fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return HistoryFile(*self._arguments)

    def _fail(self, cause: str) -> None:
        self.trouble = f"history is NOT being recorded ({cause}); check its disk. Tracking goes on"
        if time.monotonic() > self._complained_s + COMPLAIN_S:
            self._complained_s = time.monotonic()
            log.error("%s: %s", self.path, self.trouble)

    def _work(self) -> None:
        while batch := self._queue.get():
            try:
                self._file = self._file or self._open()
                self._file.write(batch)
            except (sqlite3.Error, OSError, UserError) as error:
                self._fail(str(error))
            else:
                if self.trouble:
                    log.info("History is being recorded again")
                self.trouble = None

    @property
    def backlog(self) -> int:
        return self._queue.qsize()

    def put(self, batch: Batch) -> None:
        try:
            self._queue.put_nowait(batch)
        except queue.Full:
            self._fail("the disk is too slow")

    def close(self) -> None:
        if self._thread.is_alive():
            self._queue.put(None)
            self._thread.join()
        if self._file:
            self._file.close()
        if self._lock:
            self._lock.close()
