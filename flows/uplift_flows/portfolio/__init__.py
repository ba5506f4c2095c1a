"""What a portfolio adds to its programs' steps."""
