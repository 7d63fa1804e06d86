"""Real guests, and the network that carries their packets."""
