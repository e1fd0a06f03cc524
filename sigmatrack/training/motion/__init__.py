"""Training motion models."""
