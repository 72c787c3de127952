"""JSON as people save it: UTF-8, -16 or -32, with or without a byte-order mark."""

import itertools
import json
from collections import Counter
from typing import Any

from treefold_engine.errors import brief, invalid, too_large

_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_DEPTH_CHANGE = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}


def decode_json(content: bytes, subject: str, max_nesting: int | None = None) -> Any:
    """Errors begin with the `subject`, such as a file's name."""
    try:
        # A tool that does not expect a byte-order mark adds a second, and old ones end a file with Ctrl-Z.
        text = content.decode(json.detect_encoding(content)).lstrip("\ufeff").rstrip("\x1a")
        if max_nesting is not None and (depth := _depth(text.encode())) > max_nesting:
            raise too_large(f"{subject} nests {depth} deep, and the limit is {max_nesting}. Flatten it.")
        value = json.loads(text.replace("\r\n", "\n").replace("\r", "\n"), object_pairs_hook=_object)
        if "\\u" in text:
            json.dumps(value, ensure_ascii=False).encode()  # Fails on half of a surrogate pair.
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise invalid(f"{subject}, line {line}, is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    except UnicodeEncodeError:
        raise invalid(
            f"{subject} holds escapes that are no Unicode text. Write the letters themselves."
        ) from None
    except json.JSONDecodeError as error:
        near = error.doc[error.pos : error.pos + 20].partition("\n")[0]
        place = f"line {error.lineno}, column {error.colno}" + (f", near {near!r}" if near else "")
        raise invalid(f"{subject} is not valid JSON: {error.msg.removesuffix(' at')} at {place}.") from None
    except RecursionError:
        raise invalid(f"{subject} is nested too deeply. Flatten it.") from None
    except ValueError:
        raise invalid(
            f"{subject} holds a whole number with thousands of digits. Write it as a float."
        ) from None
    return value


def _depth(text: bytes) -> int:
    outside_strings = b"".join(text.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')[::2])
    changes = map(_DEPTH_CHANGE.__getitem__, outside_strings.translate(None, _NOT_BRACKETS))
    return max(itertools.accumulate(changes), default=0)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise invalid(f"The key {brief(key)} appears twice in one object. Keep one.", key[:100])
    return result
