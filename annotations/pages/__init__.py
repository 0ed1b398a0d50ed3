"""The pages that annotators see."""
