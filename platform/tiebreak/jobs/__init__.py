"""Background work. The Job row is the truth; a broker, if there is one, carries only its id.

An app defines a kind of job with `registry`, asks for one with `queue`, and `worker` runs it.
"""
