"""Metrics and Markov chain statistics."""
