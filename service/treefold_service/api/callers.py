"""Who is calling: named bearer tokens, or anyone on this machine."""

import hashlib
import hmac
from pathlib import Path
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from treefold_engine.errors import TreefoldError, brief, invalid
from treefold_service.settings import DEFAULT_CALLER, is_loopback


class Callers:
    def __init__(self, tokens: dict[str, str] | None) -> None:
        """`tokens` maps each token to its caller's name. None: no authentication."""
        self.open = tokens is None
        self._digests = [(_digest(token), name) for token, name in (tokens or {}).items()]

    def identify(self, headers: Headers) -> str:
        if self.open:
            return DEFAULT_CALLER
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise TreefoldError(
                "unauthorized", "Send 'Authorization: Bearer TOKEN', with the token that `serve` printed."
            )
        # Digests have one length, and every one is compared, so the time tells nothing.
        given = _digest(token.strip())
        names = [name for digest, name in self._digests if hmac.compare_digest(digest, given)]
        if not names:
            raise TreefoldError("unauthorized", "The token is not one of this service's. Check it.")
        return names[0]

    def check_origin(self, headers: Headers) -> None:
        """Without tokens, any web page could otherwise use the service through its visitor's browser."""
        if not self.open:
            return
        host, origin = headers.get("host", ""), headers.get("origin")
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            name = ""
        if not is_loopback(name) or "@" in host:
            foreign = f"Host {brief(host)}"
        elif origin not in (None, f"http://{host}"):
            foreign = f"Origin {brief(origin)}"
        elif headers.get("sec-fetch-site") == "cross-site" and headers.get("sec-fetch-mode") != "navigate":
            foreign = "request from another site"
        else:
            return
        raise TreefoldError(
            "forbidden", f"With --no-auth the {foreign} is refused. Use 127.0.0.1, or serve with tokens."
        )


def read_token_file(path: Path) -> dict[str, str]:
    """Lines of `name:token`. Errors give the line's number and never its text."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise invalid(f"Cannot read the token file {path}: {reason}.", "token_file") from None
    tokens: dict[str, str] = {}
    for number, line in enumerate(lines, 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        name, _, token = (part.strip() for part in line.partition(":"))
        if not name or not token or not token.isascii():
            raise invalid(f"Line {number} of {path} is not `name:token`, with an ASCII token.", "token_file")
        if tokens.setdefault(token, name) != name:
            raise invalid(f"Line {number} of {path} repeats another name's token.", "token_file")
    if not tokens:
        raise invalid(f"The token file {path} has no `name:token` line.", "token_file")
    return tokens


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
