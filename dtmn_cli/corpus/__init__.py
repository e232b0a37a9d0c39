"""Kaldi data directories, importers, splits and sequences."""
