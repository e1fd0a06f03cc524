"""The scripts behind every published figure. Run them from the checkout, as `python -m benchmarks.NAME`."""
