"""Tracks and detections against the truth: figures, and a report to look at."""
