"""What every page is put in: one HTML document that holds its styles and script, and loads nothing."""

from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from html import escape
from importlib.resources import files
from string import Template


def framed(title: str, body: str, styles: Sequence[str], script: str, *, live: bool) -> bytes:
    """It may use only this script and those assets' styles, and if live, ask only its own server."""
    style = "\n".join(map(read_asset, styles))
    policy = (
        f"default-src 'none'; script-src '{digest(script)}'; style-src '{digest(style)}'; img-src data:; "
        f"connect-src '{'self' if live else 'none'}'; base-uri 'none'; form-action 'none'"
    )
    page = filled(
        "assets/frame.html", title=escape(title), policy=policy, style=style, body=body, script=script
    )
    return page.encode(errors="replace")


def filled(template: str, **html: str) -> str:
    return Template(read_asset(template)).substitute(html)


@cache
def read_asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


@cache
def digest(text: str) -> str:
    return f"sha256-{b64encode(sha256(text.encode()).digest()).decode()}"
