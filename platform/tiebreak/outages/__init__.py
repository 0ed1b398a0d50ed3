"""What happens while the database is down or a disk is full."""
