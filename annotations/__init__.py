"""Collecting votes: prompts, responses, comparisons, annotators and preference formats."""
