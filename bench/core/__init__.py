"""The contracts that plugins are written against, and the registry that finds them."""
