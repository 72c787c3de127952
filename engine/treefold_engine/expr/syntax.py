"""An analysis's expression as a syntax tree. It is parsed and never evaluated."""

import ast
import keyword
import re

from treefold_engine.errors import Place, TreefoldError
from treefold_engine.expr.text import MAX_LENGTH

MAX_DEPTH = 200
"""A sum of this many terms is this deep."""

_TOKENS = re.compile(rb"""'[^'\\]*'|"[^"\\]*"|`[^`]+`|[`#\\]|\s""")
_IN_USE = {"and", "or", "not", "in", "if", "else", "True", "False", "None"}
_RESERVED = re.compile(rf"\b({'|'.join(set(keyword.kwlist) - _IN_USE)})\b")
_STRAYS = {
    b"`": "a name in backticks is empty or is not closed",
    b"#": "an expression has no comments",
    b"\\": "an expression has no backslashes",
}


class Syntax:
    def __init__(self, text: str, place: Place) -> None:
        if len(text) > MAX_LENGTH:
            raise place.error(
                f"The expression has {len(text):,} characters; the limit is {MAX_LENGTH:,}. "
                "Make parts of it steps."
            )
        self._place = place
        self._source = text.encode(errors="replace")
        # Python's parser gets one line of the same length, so that its offsets are the text's.
        line = _TOKENS.sub(self._plain, self._source)
        self._margin = len(line) - len(line.lstrip())
        self.root = self._parsed(line.strip().decode())
        self._check_depth()

    def name(self, at: ast.Name | ast.Attribute | ast.keyword) -> str:
        """An identifier, or what stands between backticks."""
        if isinstance(at, ast.Attribute):
            name, start = at.attr, (at.end_col_offset or 0) - len(at.attr)
        else:
            name, start = at.id if isinstance(at, ast.Name) else at.arg or "", at.col_offset
        if isinstance(at, ast.Name) and not name.isascii():  # Python would turn a micro sign into a mu.
            return self._source[self._margin + start : self._margin + (at.end_col_offset or 0)].decode()
        written = self._source[self._margin + start :][: len(name)]
        is_quoted = len(written) > 2 and written[0] == written[-1] == ord("`")
        return written[1:-1].decode() if is_quoted else name

    def names(self) -> dict[str, ast.Name]:
        """The names of values that it uses, and where."""
        functions = {each.func for each in ast.walk(self.root) if isinstance(each, ast.Call)}
        found = (each for each in ast.walk(self.root) if isinstance(each, ast.Name))
        return {self.name(each): each for each in found if each not in functions}

    def error(self, at: ast.AST, problem: object, code: str = "invalid_request") -> TreefoldError:
        return self._error_at(self._margin + getattr(at, "col_offset", 0), str(problem), code)

    def _error_at(self, offset: int, problem: str, code: str = "invalid_request") -> TreefoldError:
        *earlier, line = self._source[:offset].decode(errors="ignore").split("\n")
        place = self._place._replace(line=len(earlier) + 1 if earlier else None, column=len(line) + 1)
        return place.error(problem, code)

    def _plain(self, token: re.Match[bytes]) -> bytes:
        text = token[0]
        if text in _STRAYS:
            raise self._error_at(token.start(), _STRAYS[text])
        return b"_" * len(text) if text.startswith(b"`") else b" " if text.isspace() else text

    def _parsed(self, line: str) -> ast.expr:
        if not line:
            raise self._error_at(0, "the expression is empty")
        try:
            return ast.parse(line, mode="eval").body
        except SyntaxError as error:
            before = line[: (error.offset or len(line) + 1) - 1]
            hint = ". A name that is no identifier goes in backticks, as in `2m_temperature` or `class`"
            is_a_name = "literal" in error.msg or _RESERVED.search(line)
            problem = error.msg.rstrip(".") + (hint if is_a_name else "")
            raise self._error_at(self._margin + len(before.encode()), problem) from None
        except (RecursionError, MemoryError):
            raise self._too_deep(0) from None
        except ValueError as error:
            raise self._error_at(0, str(error)) from None

    def _check_depth(self) -> None:
        level: list[ast.AST] = [self.root]
        for _ in range(MAX_DEPTH + 1):
            level = [child for each in level for child in ast.iter_child_nodes(each)]
        if level:
            raise self._too_deep(self._margin + getattr(level[0], "col_offset", 0))

    def _too_deep(self, offset: int) -> TreefoldError:
        return self._error_at(offset, f"it nests deeper than {MAX_DEPTH} levels. Make parts of it steps")
