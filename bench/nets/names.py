"""The names of backbones, for code that must not import torch."""

HUBS = ("timm/", "torchvision/", "hf/")
"""These start the name of a backbone that comes with weights."""
SMALL = ("lenet", "skip-mlp", "mlp", "linear")
"""A pass through these costs about as much as reading its images."""
