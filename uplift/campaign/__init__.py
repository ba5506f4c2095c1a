"""A campaign: its states and moves, its dates, and who may be in it."""
