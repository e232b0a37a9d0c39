"""Recognise stress and emotion in speech, and model how they change through a conversation."""

__version__ = "0.1.0"
