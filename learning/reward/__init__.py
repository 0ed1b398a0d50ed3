"""The reward model: it scores any response to any prompt, having learned from the votes."""
