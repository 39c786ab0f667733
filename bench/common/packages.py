"""The folder of each kind of plugin, and the package in `bench` that its shipped ones are installed as."""

PACKAGES = {kind: kind for kind in ("methods", "augmentations", "datasets", "backbones", "reports")}
# `bench.metrics` is the module of functions.
PACKAGES["metrics"] = "metric_plugins"
