"""Training and test sets: `balance` picks the prompts to hold out, and `sides` keeps each where it was put."""
