"""Cross-fitted regressions: a shrunken smooth model, and trees for what it misses."""
