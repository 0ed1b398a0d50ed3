"""The controller's model: features, network, training and evaluation. It imports no Django."""
