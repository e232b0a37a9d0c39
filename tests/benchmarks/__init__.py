"""Measurements of speed, memory and accuracy. The Makefile runs them; pytest does not."""
