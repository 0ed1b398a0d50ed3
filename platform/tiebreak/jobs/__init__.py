"""Background work. The Job row is the truth; a broker, if there is one, carries only its id.

An app registers its kinds of job and asks for them through `queue`. `worker` runs them.
"""
