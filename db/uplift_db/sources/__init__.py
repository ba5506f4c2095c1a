"""The user's tables: finding, checking and reading them."""
