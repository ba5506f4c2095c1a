"""From history to a model of uplift."""
