"""The controller's model, without Django. Only `parameters` and `training` import torch.

A sample (`samples`) is read (`text`, `pictures`), matched against each tool (`matching`) and packed into a record
(`features`). Records are kept on disk (`dataset`) for `training`. `gate` compares the `predictions` of two models.
"""
