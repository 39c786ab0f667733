"""An exported model: its thresholds, bound, card and graph, and the classifier that loads it."""
