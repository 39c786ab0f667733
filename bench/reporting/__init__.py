"""Turns what report plugins build into HTML, LaTeX, Markdown and terminal output."""
