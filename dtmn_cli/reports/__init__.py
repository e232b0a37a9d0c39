"""Plots, pages, tables and annotation formats."""
