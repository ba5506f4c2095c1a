"""What each step returns, and how it is put into words and events."""
