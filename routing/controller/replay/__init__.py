"""The replay buffer: live samples, kept for the next training."""
