"""A simulated café chain whose true effects are known."""
