"""Pictures in prompts and responses. `cleaning`, `folders`, `picture` and `reading` import no Django."""
