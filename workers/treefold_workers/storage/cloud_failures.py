"""obstore's errors in our words. It tells most of them apart only in its text, which may quote a secret."""

import re

from treefold_engine.errors import brief
from treefold_workers.storage.retrying import RequestFailed, broke_off, refusal, timed_out

_STATUS = re.compile(r"non-2xx status code: (\d{3})")
_CODE = re.compile(r"<Code>([A-Za-z]{1,60})</Code>")
_TRANSPORT = re.compile(r"HttpError \{\s*kind: (\w+)")
_BAD_PATH = re.compile(r'invalid path: .*?"(.*)"')
_CAUSES = {
    "ConnectionRefused": "the connection was refused",
    "dns error": "its host is unknown",
    "InvalidCertificate": "its certificate is not trusted",
    "NotPartial": "it ignores Range",
    "MissingContentLength": "it gave no length, as for an object stored with Content-Encoding: gzip",
    "Connect": "no connection could be made",
}


class UnlistableKey(RequestFailed):
    """A listing met a key that is no path, such as `a//b`."""


def failure_of(error: Exception, server: str, credentials: str) -> RequestFailed:
    text = str(error)
    if "TokenRequest" in text:  # Its status is not the object's.
        return RequestFailed(f"no token for {server} could be had. Check {credentials}.")
    if isinstance(error, FileNotFoundError):
        return RequestFailed("the bucket or key does not exist.", 404)
    if "BareRedirect" in text:
        return RequestFailed(f"{server} keeps the bucket in another region or at another endpoint.", 301)
    if (status := _STATUS.search(text)) is not None:
        code = _CODE.search(text)
        return refusal(server, int(status[1]), code[1] if code else "", credentials)
    if (path := _BAD_PATH.search(text)) is not None:
        return UnlistableKey(
            f"a key that begins {brief(path[1], 300)} has an empty part, '.', '..' or a control character, "
            "so it cannot be listed. Rename that key, or name the files one by one."
        )
    transport = _TRANSPORT.search(text)
    kind = transport[1] if transport else None
    if kind == "Timeout" and "ConnectError" not in text:
        return timed_out(server)
    if kind in ("Interrupted", "Request", "Decode"):
        return broke_off(server)
    cause = next((cause for sign, cause in _CAUSES.items() if sign in text), "its answer was not understood")
    return RequestFailed(f"the request to {server} failed: {cause}. Check the endpoint, then try again.")
