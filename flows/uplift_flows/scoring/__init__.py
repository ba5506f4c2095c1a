"""The live model, applied to an audience."""
