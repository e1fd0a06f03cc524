"""Offline replay: the whole pipeline in one process, as fast as it goes."""

from __future__ import annotations

import logging
from pathlib import Path

from common.manifest import tracker_settings
from common.observations import Array
from common.site import Site
from fusion_server import sampling
from fusion_server.events import Event, Places
from fusion_server.geo import earth_of
from fusion_server.motion.engine import new_engine
from sigmatrack import smoothing
from sigmatrack.exporting import write_events
from sigmatrack.recording import Recording, span_of
from sigmatrack.tracks_file import check_output, tracks_file

log = logging.getLogger(__name__)


def replay(
    site: Site,
    model: Path | None,
    out: Path,
    rate: float,
    start: float,
    end: float | None,
    smooth: bool = False,
    events_out: Path | None = None,
) -> None:
    recording, engine = Recording(site, model), new_engine(site, tracker_settings(site, model))
    span = span_of(recording.first_s, start, end)
    recording.check(span)
    places, earth = (Places(site), earth_of(site)) if events_out else (None, None)
    events: list[Event] = []
    if events_out:
        check_output(events_out, site)

    last: list[tuple[float, Array]] = []

    def take(time_s: float, report: Array) -> None:
        last[:] = [(time_s, report[:0])]
        writer.write(time_s, report)
        events.extend(places.update(time_s, report) if places else ())

    with tracks_file(out, site) as writer:
        (smoothing if smooth else sampling).track(engine, recording.frames(span), span, rate, take)
    if events_out:
        if last:  # everybody leaves, as when a server stops
            take(*last[0])
        write_events((event | {"id": writer.ids[event["id"]]} for event in events), earth, events_out)
    for note in recording.notes():
        log.warning("%s", note)
    for name, knocked in zip(recording.feeds, engine.state.cameras["knocked"], strict=True):
        if knocked:
            log.warning("%s: disagrees with the other cameras, so it was trusted less; calibrate it again", name)
    log.info("Wrote %d rows of %d tracks to %s", writer.rows, len(writer.ids), out)
