"""One module a kind of corpus. Each finds events; `corpus.events` makes a data directory of them."""
