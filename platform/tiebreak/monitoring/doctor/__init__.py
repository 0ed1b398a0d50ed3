"""`tiebreak doctor`: what is misconfigured, and how to mend it. It changes nothing."""
