"""From outcomes to a verdict on what was predicted."""
