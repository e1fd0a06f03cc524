"""Training the single-object detectors of the geospatial tracking paper."""
