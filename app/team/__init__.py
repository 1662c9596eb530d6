"""What a gateway needs to serve many people: who they are, what they did, and what they may spend."""
