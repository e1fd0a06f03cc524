"""Errors that the user can mend."""

from __future__ import annotations

from pathlib import Path


class UserError(ValueError):
    """A one-line message that names the cause and the fix. Commands print it without a traceback."""


def read_text(path: Path, limit_bytes: int) -> str:
    """A user's text file, or a UserError that says why it can't be read."""
    try:
        if path.stat().st_size > limit_bytes:
            raise UserError(f"{path}: larger than the limit of {limit_bytes >> 20} MB; split it or check the path")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}; check the path") from None
    except UnicodeDecodeError:
        raise UserError(f"{path}: not UTF-8 text; save it again as UTF-8") from None
