"""History, or a tracks file, as CSV, as GeoJSON or as a recording."""

from __future__ import annotations

import contextlib
import csv
import itertools
import logging
import math
import time
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import numpy as np
import orjson
import tomlkit

from common.errors import UserError
from common.keys import file_stem
from common.observations import Array, unpack_objects
from common.site import Site, load_site
from common.tables import header_of
from fusion_server.events import EVENT_KEYS, Event
from fusion_server.geo import Earth, earth_of
from fusion_server.history.blocks import pack_tracks
from fusion_server.history.database import history_file
from fusion_server.history.formats import columns, feature, lines
from fusion_server.history.reader import History, Tracks, join
from fusion_server.times import parse_time
from sigmatrack.files import new_folder, spreadsheet_text, whole_file
from sigmatrack.tracks_file import COLUMNS, check_output, read_tracks

log = logging.getLogger(__name__)

CHUNK = 200  # blocks or instants
EVENT_PAGE = 10_000


def _chunks(blocks: Iterator[Tracks]) -> Iterator[Tracks]:
    while part := list(itertools.islice(blocks, CHUNK)):
        yield join(part)


def _server_tables(blocks: Iterable[Tracks], earth: Earth | None) -> Iterator[dict[str, list]]:
    """Ids count from 1 as in any tracks file. `server_id` is the API's, as text that no spreadsheet rounds."""
    numbers: dict[int, int] = {}
    for table in _tables(blocks, earth):
        table["server_id"] = [f"t{identity}" for identity in table["id"]]
        yield table | {"id": [numbers.setdefault(identity, len(numbers) + 1) for identity in table["id"]]}


def _tables(blocks: Iterable[Tracks], earth: Earth | None) -> Iterator[dict[str, list]]:
    for block in itertools.chain([join([])], blocks):
        table = {name: column.tolist() for name, column in columns(block, earth).items()}
        yield table | {"kind": list(map(spreadsheet_text, table["kind"]))}


def _write_tracks(tables: Iterable[dict[str, list]], out: Path, left_out: Collection[str] = ()) -> int:
    count = 0
    with whole_file(out) as file:
        writer = csv.writer(file, lineterminator="\n")
        for number, table in enumerate(tables):
            names = [name for name in table if name not in left_out]
            writer.writerows(zip(*(table[name] for name in names), strict=True) if number else [names])
            count += len(table["id"])
    return count


def _write_features(features: Iterable[dict], out: Path) -> int:
    count = 0
    with whole_file(out) as file:
        file.write('{"type":"FeatureCollection","features":[')
        for count, each in enumerate(features, 1):
            file.write("," * (count > 1) + "\n" + orjson.dumps(each).decode())
        file.write("\n]}\n")
    return count


def write_events(events: Iterable[Event], earth: Earth | None, out: Path) -> int:
    count = 0
    with whole_file(out) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(keys := [*EVENT_KEYS, *(("lon", "lat") if earth else ())])
        for count, event in enumerate(events, 1):  # noqa: B007
            row = earth.placed([event])[0] if earth else event
            writer.writerow([spreadsheet_text(row[key]) if isinstance(row[key], str) else row[key] for key in keys])
    return count


def _point(event: Event, earth: Earth) -> dict:
    (placed,) = earth.placed([event])
    return feature([[placed["lon"], placed["lat"]]], event)


def _events(history: History, start_s: float, end_s: float) -> Iterator[Event]:
    after = 0
    while page := history.events(start_s, end_s, EVENT_PAGE, after):
        yield from page
        after = page[-1]["number"]


def _observation_rows(time_s: float, objects: Array, kinds: list[str]) -> list[list]:
    means, covariances = unpack_objects(objects)
    table = np.column_stack([means, covariances.reshape(-1, 4)[:, [0, 1, 3]], objects["score"] / 255]).tolist()
    return [
        [time_s, *row, spreadsheet_text(kinds[kind])] for row, kind in zip(table, objects["kind"].tolist(), strict=True)
    ] or [[time_s]]


def _write_recording(history: History, start_s: float, end_s: float, out: Path) -> int:
    """If the site file changed in the stretch, each camera and kind is described as it last was."""
    with new_folder(out) as folder:
        pending: dict[str, list[list]] = {}
        sites: dict[int, tuple[Site, list[str], list[str]]] = {}
        count = 0

        def flush() -> None:
            for name, rows in pending.items():
                with (folder / f"{file_stem(name)}.csv").open("a", encoding="utf-8", newline="") as file:
                    csv.writer(file, lineterminator="\n").writerows(rows)
                rows.clear()

        for count, (site, time_s, camera, objects) in enumerate(history.observations(start_s, end_s), 1):
            _, names, kinds = sites.get(id(site)) or sites.setdefault(id(site), (site, site.camera_names, site.kinds))
            rows = pending.setdefault(names[camera], [["time", "x", "y", "var_x", "cov_xy", "var_y", "score", "kind"]])
            rows += _observation_rows(time_s, objects, kinds)
            if count % 20_000 == 0:
                flush()
        if not count:
            raise UserError("the history has no observation in that stretch; check --start and --end")
        flush()
        tables = [site.model_dump(exclude_defaults=True) for site, _, _ in sites.values()]
        merged = {
            key: {name: each for table in tables for name, each in table[key].items()} for key in ("objects", "cameras")
        }
        merged["cameras"] = {
            name: merged["cameras"][name] | {"source": f"{file_stem(name)}.csv"} for name in sorted(pending)
        }
        (folder / "site.toml").write_text(tomlkit.dumps(tables[-1] | merged), encoding="utf-8")
    return count


def _from_file(path: Path, site: Site, start_s: float, end_s: float) -> Iterator[Tracks]:
    times_s, rows = read_tracks(path, site)
    for first in range(np.searchsorted(times_s, start_s), np.searchsorted(times_s, end_s, "right"), 10_000):
        tracks = pack_tracks([(0.0, rows[first : first + 10_000])])
        tracks["time"] = times_s[first : first + 10_000]
        yield Tracks(tracks, np.array(site.kinds, object)[tracks["kind"]]).part(tracks["time"] <= end_s)


def export(source: Path, out: Path, start: str | None, end: str | None, events: bool, tracks: Path | None) -> None:
    """`source` is a site file, or a history. The suffix of `out` says what to write."""
    form, now_s = out.suffix.lower(), time.time()
    if form not in (".csv", ".geojson", "") or (not form and (events or tracks)) or (events and tracks):
        raise UserError(
            f"can't write that to {out}; name a .csv, a .geojson, or for the history's observations a folder"
        )
    if tracks and tracks.resolve() == out.resolve():
        raise UserError(f"--out {out} is the file that --tracks reads; name a new one")
    start_s, end_s = parse_time(start, now_s) if start else -math.inf, parse_time(end, now_s) if end else math.inf
    site = load_site(source) if source.is_dir() or source.suffix.lower() == ".toml" or tracks else None
    if site and form:
        check_output(out, site)
    with contextlib.ExitStack() as stack:
        if site and tracks:
            blocks = _from_file(tracks, site, start_s, end_s)
        else:
            history = stack.enter_context(History(history_file(site) if site else source))
            site, blocks = site or history.site(), _chunks(history.tracks(start_s, end_s))
        if not form:
            count, what = _write_recording(history, start_s, end_s, out), "frames"
        elif form == ".geojson":
            earth = Earth(site)
            points = (_point(each, earth) for each in _events(history, start_s, end_s)) if events else None
            count, what = _write_features(points or lines(blocks, earth), out), "features"
        elif events:
            named = (each | {"id": f"t{each['id']}"} for each in _events(history, start_s, end_s))
            count, what = write_events(named, earth_of(site), out), "events"
        elif tracks:
            lacking = set(COLUMNS) - {"kind", *header_of(tracks, COLUMNS[:4])}
            count, what = _write_tracks(_tables(blocks, earth_of(site)), out, lacking), "rows"
        else:
            count, what = _write_tracks(_server_tables(blocks, earth_of(site)), out), "rows"
    log.info("Wrote %d %s to %s", count, what, out)
