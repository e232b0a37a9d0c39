"""One module a kind of corpus. Each finds events; `corpus.events` makes them a data directory."""
