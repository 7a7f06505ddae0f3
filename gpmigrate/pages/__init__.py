"""Self-contained HTML pages. Users' text is escaped, in the markup and in the charts' labels."""

import html
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from plotly.graph_objects import Figure
from plotly.offline import get_plotlyjs

from gpmigrate.storage import replacing


def label(text: object) -> str:
    """Plotly reads tags in its labels."""
    return html.escape(str(text), quote=False)


def chart(figure: Figure, x: str = "", y: str = "", height: int = 320) -> Markup:
    figure.update_layout(template="plotly_white", height=height, margin={"l": 60, "r": 20, "t": 20, "b": 50})
    figure.update_xaxes(title=label(x), automargin=True, exponentformat="e")
    figure.update_yaxes(title=label(y), automargin=True, exponentformat="e")
    options = {"displayModeBar": False, "responsive": True}
    return Markup(figure.to_html(full_html=False, include_plotlyjs=False, config=options, default_height=height))


def write_page(path: Path, template: str, **values: Any) -> None:
    pages = Environment(loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined)
    written = {"version": version("gpmigrate"), "created": datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC")}
    text = pages.get_template(template).render({"plotly": Markup(get_plotlyjs())} | written | values)
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
