"""The rendered arena: a four-camera recording that follows the geospatial tracking paper's protocol."""
