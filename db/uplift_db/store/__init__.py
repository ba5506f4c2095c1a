"""The schema `uplift`: typed rows in, typed rows out."""
