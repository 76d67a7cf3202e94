"""Device readings from Fermilab's Booster."""
