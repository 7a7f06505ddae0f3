"""Scores a model on rows that it has not seen, and searches for its best settings."""
