"""Finding where cameras stand."""
