"""The `sigmatrack` subcommands. Each imports what it needs, so that the others cost nothing."""
