"""Is model A better than B, and where is it worse? `engine/` answers that from their votes, with no Django."""
