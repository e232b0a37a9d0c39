"""One thin module a subcommand: options in, one call, a summary out."""
