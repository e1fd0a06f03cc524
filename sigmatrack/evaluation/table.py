"""An evaluation's figures as a table of text cells."""

from __future__ import annotations

COLUMNS = {
    "hota": ("HOTA", "{:.3f}"),
    "mota": ("MOTA", "{:.3f}"),
    "idf1": ("IDF1", "{:.3f}"),
    "recall": ("Recall", "{:.3f}"),
    "rmse_cm": ("RMSE (cm)", "{:.2f}"),
    "nll_cm": ("NLL", "{:.2f}"),
    "opm": ("OPM", "{:.3f}"),
    "det_pr": ("DetPr", "{:.3f}"),
    "loc_a": ("LocA", "{:.3f}"),
    "coverage95": ("In 95%", "{:.1%}"),
}


def cells(figures: dict) -> list[list[str]]:
    """A header, a row for the tracker, and one for each detector."""
    rows = [["", *(title for title, _ in COLUMNS.values())]]
    for name, values in [("tracker", figures), *figures["detectors"].items()]:
        rows.append([name, *(form.format(values[key]) if key in values else "-" for key, (_, form) in COLUMNS.items())])
    return rows


def as_text(figures: dict) -> str:
    rows = cells(figures)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)
