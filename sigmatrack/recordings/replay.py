"""Offline replay: the whole pipeline in one process, as fast as it goes."""

from __future__ import annotations

import logging
from pathlib import Path

from sigmatrack.recordings.exporting import write_events
from sigmatrack.recordings.files import is_stream
from sigmatrack.recordings.recording import Recording, span_of
from sigmatrack.recordings.tracks_output import check_target, tracks_output
from sigmatrack_common.errors import UserError
from sigmatrack_common.manifest import tracker_settings
from sigmatrack_common.site import Site
from sigmatrack_server.events.places import Places
from sigmatrack_server.geo import earth_of
from sigmatrack_server.motion.engine import new_engine
from sigmatrack_server.shapes import Event
from sigmatrack_server.tracking import Tracks, smooth, track

log = logging.getLogger(__name__)


def replay(
    site: Site,
    model: Path | None,
    out: Path,
    rate: float,
    start: float,
    end: float | None,
    smoothed: bool = False,
    events_out: Path | None = None,
) -> None:
    check_target("--out", out, site)
    if events_out:
        check_target("--events", events_out, site, [".csv"])
        if events_out.resolve() == out.resolve() and not is_stream(out):
            raise UserError(f"--out and --events are both {out}; name two files")
    recording, engine = Recording(site, model), new_engine(site, tracker_settings(site, model))
    span = span_of(recording.first_s, start, end)
    recording.check(span)
    places, earth = (Places(site), earth_of(site)) if events_out else (None, None)
    events: list[Event] = []
    last: list[tuple[float, Tracks]] = []

    def take(time_s: float, report: Tracks) -> None:
        last[:] = [(time_s, report[:0])]
        writer.write(time_s, report)
        events.extend(places.update(time_s, report) if places else ())

    with tracks_output(out, site) as writer:
        (smooth if smoothed else track)(engine, recording.frames(span), span, rate, take)
        if may_be_missed := not writer.rows and rate < 1:
            log.warning("Rows are %g s apart, so a track may lie between them; raise --rate", 1 / rate)
        recording.diagnosis.conclude(tracked=writer.rows > 0 or may_be_missed)
    if events_out:
        if last:  # everybody leaves, as when a server stops
            take(*last[0])
        write_events((event | {"id": writer.ids[event["id"]]} for event in events), earth, events_out)
    for name, alignment in zip(engine.cameras.names, engine.alignments(), strict=True):
        partner = None if alignment.partner is None else engine.cameras.names[alignment.partner]
        for text in alignment.warnings(partner, since_s=span.start_s).values():
            log.warning("%s: %s", name, text)
    log.info("Wrote %d rows of %d tracks to %s", writer.rows, len(writer.ids), out)
