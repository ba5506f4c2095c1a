"""The stages of `target`: propose, arbitrate, randomize, publish."""
