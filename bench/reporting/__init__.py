"""Blocks as a page, as LaTeX and Markdown files, and in the terminal."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["figures", "tables", "widgets", "wording"])
