"""Background work. The Job row is the truth; a broker, if there is one, carries only its id."""
