"""The scheduler, which chooses a node for each pod."""
