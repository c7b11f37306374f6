"""The front end as one HTML file, which a server sends and a gallery keeps with its data inside."""

import base64
import hashlib
from functools import cache
from pathlib import Path

WEB = Path(__file__).with_name("web")
_STYLES = "cards app viewer"
_LIBRARIES = "vendor/preact-[0-9]* vendor/preact-hooks-* vendor/htm-*"
_SCRIPTS = f"{_LIBRARIES} basics sources embedded cards list browse players lineage viewer app"


def page(data: bytes = b"null") -> bytes:
    # Only "<" could end the script element or start a comment in it, and JSON can spell that another way.
    before, _, after = _template().partition(b"DATA")
    return before + data.replace(b"<", rb"\u003c") + after


@cache
def _template() -> bytes:
    """Its policy lets nothing run but this script, and nothing load from another host."""
    style, script = _joined(_STYLES, ".css"), _joined(_SCRIPTS, ".js")
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; connect-src 'self'; "
        "img-src 'self' file: data:; media-src 'self' file: blob:; base-uri 'none'; form-action 'none'"
    )
    return (WEB / "page.html").read_text("utf-8").format(policy=policy, style=style, script=script).encode()


def _joined(names: str, suffix: str) -> str:
    return "\n".join(file.read_text("utf-8") for name in names.split() for file in WEB.glob(name + suffix))


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
