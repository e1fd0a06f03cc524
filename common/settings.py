"""The tracker's settings. A model carries the ones that were fitted with it."""

from __future__ import annotations

from pydantic import PositiveFloat

from common.schema import Schema


class TrackerSettings(Schema):
    acceleration: PositiveFloat = 1.0
