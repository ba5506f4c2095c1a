"""Reading what happened to a campaign's customers."""
