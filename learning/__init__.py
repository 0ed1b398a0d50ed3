"""Learning from votes. Importing this package needs no Django."""
