"""A program: its settings, what its effects are of, and its stored form."""
