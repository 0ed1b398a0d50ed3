"""The platform that the other packages stand on: settings, projects, jobs, files, the admin and the API."""

import os

# Our matrices are small and share the machine with a web server; idle BLAS and torch threads spin and slow both.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
