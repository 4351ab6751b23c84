"""Puts the components together: `Recommender`, its loops over events, and the maintenance between them."""
