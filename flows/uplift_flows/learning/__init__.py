"""What a model is trained on, and whether it replaces the live one."""
