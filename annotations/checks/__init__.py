"""Checks on annotators while they work: gold, the qualification round and repeats."""
