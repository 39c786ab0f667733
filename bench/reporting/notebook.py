"""A report's page in a notebook."""

import html
from pathlib import Path

# In a frame without an address, a link to an anchor would otherwise load the notebook, and no file can be reached.
_HEAD = '<head><base href="about:srcdoc"><style>.files { display: none; }</style>'


class PagePath(type(Path())):  # type: ignore[misc]
    """The path of `index.html`. As the value of a cell, it shows that page."""

    def _repr_html_(self) -> str | None:
        # Paths that are made from this one have its class too.
        if self.name != "index.html" or not self.is_file():
            return None
        page = html.escape(self.read_text(encoding="utf-8").replace("<head>", _HEAD, 1))
        looks = "width: 100%; height: 52rem; border: 0"
        return f'<iframe title="Report" sandbox="allow-scripts" style="{looks}" srcdoc="{page}"></iframe>'
