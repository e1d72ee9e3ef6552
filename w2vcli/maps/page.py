"""Assemble the HTML page of a map from its data, our static files and BokehJS."""

import base64
import hashlib
import html
from importlib.resources import files
from string import Template
from typing import Any

import orjson

_BOKEH_BUNDLES = "bokeh", "bokeh-gl", "bokeh-api"
_NOTEBOOK_HEIGHT_PIXELS = 640


class MapPage:
    """An interactive map, which a notebook displays.

    Attributes:
        html: The whole page, which needs no other file and makes no request.
    """

    def __init__(self, html: str) -> None:
        self.html = html

    def __repr__(self) -> str:
        return f"<MapPage of {len(self.html):,} characters>"

    def _repr_html_(self) -> str:
        """The frame isolates the page's styles and script from the notebook's."""
        style = f"width: 100%; height: {_NOTEBOOK_HEIGHT_PIXELS}px; border: 1px solid #ddd"
        return (
            f'<iframe title="Map" sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'
        )


def render_page(data: dict[str, Any]) -> MapPage:
    """Return the page for `data`. Its content security policy allows no request, and only the scripts inlined here.

    The policy allows `eval`, with which BokehJS generates its WebGL drawing functions.
    """
    from bokeh.util.paths import static_path

    static_directory = files(__package__) / "static"
    script_paths = [*(static_path() / "js" / f"{name}.min.js" for name in _BOKEH_BUNDLES), static_directory / "map.js"]
    scripts = [path.read_text("utf-8") for path in script_paths]
    hashes = (base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts)
    return MapPage(
        Template((static_directory / "map.html").read_text("utf-8")).substitute(
            title=f"{data['noun'].capitalize()} map",
            script_hashes=" ".join(f"'sha256-{digest}'" for digest in hashes),
            style=f"<style>\n{(static_directory / 'map.css').read_text('utf-8')}</style>",
            data=orjson.dumps(data).decode().replace("<", r"\u003c"),  # no text can then close the element
            scripts="\n".join(f"<script>{script}</script>" for script in scripts[:-1]),
            module=f'<script type="module">{scripts[-1]}</script>',
        )
    )
