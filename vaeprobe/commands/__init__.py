"""One module per group of subcommands. Each has `register(app)` and imports nothing heavy."""
