"""From raw logs to what a model learns from: features and outcomes as of each decision."""
