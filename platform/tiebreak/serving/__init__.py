"""The processes behind `tiebreak serve` and `tiebreak worker`."""
