"""Training the `fast` detector."""
