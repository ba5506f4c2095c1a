"""The demo: a simulated café chain, taken through the real flows."""
