"""What an operator sees: logs, metrics and `tiebreak doctor`."""
