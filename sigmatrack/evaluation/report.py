"""An evaluation as one self-contained HTML page."""

from __future__ import annotations

import base64
import io
from html import escape
from pathlib import Path

from matplotlib.figure import Figure

from sigmatrack.evaluation import plots
from sigmatrack.evaluation.evaluate import Evaluation
from sigmatrack.evaluation.table import cells

STYLE = """
body { max-width: 1100px; margin: 2em auto; padding: 0 1em; font: 15px/1.5 system-ui, sans-serif; color: #212529 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
td, th { padding: 4px 12px; text-align: right; border-bottom: 1px solid #dee2e6 }
td:first-child { text-align: left }
img { max-width: 100% }
.note { padding: 8px 12px; background: #fff3bf }
"""
SECTIONS = [  # title, explanation, plot, whether it needs covariances
    (
        "Trajectories",
        f"{plots.STRETCH_S:g} s from the middle of the span: the truth in grey, and estimates with their 95% ellipses.",
        plots.trajectories,
        False,
    ),
    (
        "Likelihood",
        "Lower is better. With a model, before and after its recalibration. The last bar holds the worst 1%.",
        plots.likelihoods,
        True,
    ),
    ("Reliability", "Below the diagonal, ellipses are too small; above it, too large.", plots.reliability, True),
    ("Error over the floor", "The tracker's, by true position. Blank cells had no match.", plots.error_map, False),
]


def _image(figure: Figure, title: str) -> str:
    data = io.BytesIO()
    figure.savefig(data, format="png", dpi=160)
    source = "data:image/png;base64," + base64.b64encode(data.getvalue()).decode()
    return f'<img alt="{title}" width="{100 * figure.get_figwidth():.0f}" src="{source}">'


def write_report(evaluation: Evaluation, path: Path) -> None:
    case = evaluation.tracker
    header, *rows = ([escape(cell) for cell in row] for row in cells(evaluation.figures))
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(case.site.name)}</title>',
        f"<style>{STYLE}</style><h1>Evaluation of {escape(case.site.name)}</h1>",
        f"<p>{len(case.times_s):,} instants over {case.times_s[-1] - case.times_s[0]:.0f} s, matched within "
        f"{case.radius_m:g} m. RMSE, NLL and the share in the ellipse cover matches only.</p>",
        *(f'<p class="note">{escape(note)}.</p>' for note in evaluation.notes),
        "<table><tr><th>" + "<th>".join(header),
        *("<tr><td>" + "<td>".join(row) for row in rows),
        "</table>",
    ]
    for title, explanation, plot, needs_covariances in SECTIONS if len(case.matches.poses) else ():
        if case.matches.has_covariances or not needs_covariances:
            parts.append(f"<h2>{title}</h2><p>{explanation}</p>{_image(plot(evaluation), title)}")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(parts), encoding="utf-8")
