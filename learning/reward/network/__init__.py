"""The reward model's mathematics. It imports no Django, and only `training` imports torch."""
