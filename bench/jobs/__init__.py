"""From a grid to finished jobs: planning, placing and running."""
