"""Run folders, the results read from them, and their MLflow mirror."""
