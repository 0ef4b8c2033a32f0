"""Models of how long customers stay, how often they buy and how much they spend."""
