"""Judging a score on rows that had no part in making it."""
