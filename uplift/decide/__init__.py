"""From predicted uplift to who gets which arm."""
