"""Reading history, a block at a time, so that memory does not grow with the stretch."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from common.errors import UserError
from common.observations import OBJECT, Array
from common.site import Site
from fusion_server.events import EVENT_KEYS, Event
from fusion_server.history.blocks import FRAME, TRACK
from fusion_server.history.database import connect

PAGE_BLOCKS = 200  # in one transaction; a long one would keep the log from being emptied


class Tracks(NamedTuple):
    rows: Array  # of TRACK, in time order
    kinds: Array  # each row's, by name

    def part(self, which: Array | slice) -> Tracks:
        return Tracks(self.rows[which], self.kinds[which])


def join(parts: list[Tracks]) -> Tracks:
    rows = np.frombuffer(b"".join(part.rows.tobytes() for part in parts), TRACK)
    return Tracks(rows, np.concatenate([np.zeros(0, object), *(part.kinds for part in parts)]))


class History:
    def __init__(self, path: Path) -> None:
        try:
            self._link = connect(path)
        except sqlite3.Error as error:
            raise UserError(f"can't read the history {path} ({error}); check the path, and who may read it") from None
        self._path = path
        self._sites: dict[int, Site] = {}
        self._kinds: dict[int, Array] = {}

    def close(self) -> None:
        self._link.close()

    def __enter__(self) -> History:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.close()
        if isinstance(error, sqlite3.Error):
            raise UserError(f"the history {self._path} is damaged ({error}); copy it again, with its -wal file")

    def site(self, number: int | None = None) -> Site:
        """The site as it was for a block, or at the last."""
        if number is None:
            last = self._link.execute("SELECT site FROM observations ORDER BY block DESC LIMIT 1").fetchone()
            number = last[0] if last else 1
        if number not in self._sites:
            self._sites[number] = Site.model_validate_json(
                self._link.execute("SELECT json FROM sites WHERE site = ?", [number]).fetchone()[0]
            )
        return self._sites[number]

    def span(self) -> tuple[float, float] | None:
        """The first and the last time that it holds."""
        first = self._link.execute("SELECT first FROM observations ORDER BY last LIMIT 1").fetchone()
        return first and (first[0], self._link.execute("SELECT max(last) FROM observations").fetchone()[0])

    def _blocks(self, table: str, columns: str, start_s: float, end_s: float) -> Iterator[tuple]:
        query = f"SELECT first, last, site, {columns} FROM {table} WHERE last >= ? ORDER BY last LIMIT {PAGE_BLOCKS}"
        while True:
            count = 0
            for count, (first_s, last_s, *rest) in enumerate(self._link.execute(query, [start_s]), 1):  # noqa: B007
                if first_s > end_s:
                    return
                yield tuple(rest)
                start_s = float(np.nextafter(last_s, np.inf))
            if count < PAGE_BLOCKS:
                return

    def _tracks(self, site: int, data: bytes) -> Tracks:
        if site not in self._kinds:
            self._kinds[site] = np.array(self.site(site).kinds, object)
        rows = np.frombuffer(data, TRACK)
        return Tracks(rows, self._kinds[site][rows["kind"]])

    def tracks(self, start_s: float, end_s: float) -> Iterator[Tracks]:
        for site, data in self._blocks("tracks", "rows", start_s, end_s):
            block = self._tracks(site, data)
            yield block.part(
                slice(np.searchsorted(block.rows["time"], start_s), np.searchsorted(block.rows["time"], end_s, "right"))
            )

    def sample(self, start_s: float, end_s: float, most_blocks: int, most_rows: int) -> tuple[Tracks, float]:
        """Tracks from blocks that are spread evenly over the stretch, and how many blocks each stands for."""
        bounds = ("last >= ? ORDER BY last", start_s), ("last <= ? ORDER BY last DESC", end_s)
        first, last = (
            self._link.execute(f"SELECT block FROM tracks WHERE {how} LIMIT 1", [at]).fetchone() for how, at in bounds
        )
        if not (first and last and first[0] <= last[0]):
            return join([]), 1.0
        count = last[0] - first[0] + 1
        rng, query = np.random.default_rng(0), "SELECT {} FROM tracks WHERE block = ?"

        def spread(taken: int, columns: str) -> Iterator[tuple]:
            numbers = first[0] + ((np.arange(taken) + rng.random(taken)) * count / taken).astype(int)
            return filter(None, (self._link.execute(query.format(columns), [n]).fetchone() for n in numbers.tolist()))

        usual_bytes = np.mean([size for (size,) in spread(min(count, 200), "length(rows)")] or 1)
        taken = min(count, most_blocks, 1 + int(most_rows * TRACK.itemsize / usual_bytes))
        return join([self._tracks(*row) for row in spread(taken, "site, rows")]), count / taken

    def observations(self, start_s: float, end_s: float) -> Iterator[tuple[Site, float, int, Array]]:
        """Each frame's site, time, camera and OBJECT rows."""
        for site, heads, data in self._blocks("observations", "frames, objects", start_s, end_s):
            objects, first = np.frombuffer(data, OBJECT), 0
            for time_s, camera, count in np.frombuffer(heads, FRAME).tolist():
                if start_s <= time_s <= end_s:
                    yield self.site(site), time_s, camera, objects[first : first + count]
                first += count

    def events(
        self, start_s: float, end_s: float, limit: int, after: int = 0, newest: bool = False, **equal: Any
    ) -> list[Event]:
        """Those numbered above `after`, in order; with `newest`, the last of them and not the first."""
        equal = {key: equal[key] for key in EVENT_KEYS if equal.get(key) is not None}
        edges = ("time >= ? ORDER BY time, number", start_s), ("time <= ? ORDER BY time DESC, number DESC", end_s)
        first, last = (
            self._link.execute(f"SELECT number FROM events WHERE {how} LIMIT 1", [at]).fetchone() for how, at in edges
        )
        if not (first and last):
            return []
        where = " AND ".join(["number BETWEEN ? AND ?", *(f"{key} = ?" for key in equal)])
        order = "DESC" if newest else "ASC"
        query = f"SELECT number, {', '.join(EVENT_KEYS)} FROM events WHERE {where} ORDER BY number {order} LIMIT ?"
        rows = self._link.execute(query, [max(first[0], after + 1), last[0], *equal.values(), limit]).fetchall()
        return [dict(zip(("number", *EVENT_KEYS), row, strict=True)) for row in sorted(rows)]
