"""The examples in the manual, for tests to run."""

import ast
import re
import shlex
from dataclasses import dataclass
from typing import Any

from tests.support.paths import REPOSITORY

_HEADING_OR_BLOCK = re.compile(
    r"^#+ (?P<heading>[^\n]+)|^```(?P<language>\w*)\n(?P<code>.*?)^```", re.M | re.S
)


@dataclass(frozen=True)
class Example:
    page: str
    heading: str
    language: str
    code: str

    def run(self, namespace: dict[str, Any]) -> Any:
        """Run Python. Returns the value of its last statement, if that is an expression.

        An expression followed by `# -> TEXT` must print as TEXT.
        """
        value, lines = None, self.code.splitlines()
        for statement in ast.parse(self.code).body:
            if not isinstance(statement, ast.Expr):
                value = exec(compile(ast.Module([statement], []), self.page, "exec"), namespace)
                continue
            value = eval(compile(ast.Expression(statement.value), self.page, "eval"), namespace)
            _, arrow, promised = lines[statement.end_lineno - 1].partition("# -> ")
            assert not arrow or str(value) == promised, (
                f"{self.page}, {self.heading}: {value} is not {promised}"
            )
        return value

    def commands(self) -> list[list[str]]:
        """The words of each shell command."""
        lines = self.code.replace("\\\n", " ").splitlines()
        return [words for line in lines if (words := shlex.split(line, comments=True))]


def examples(page: str, language: str | None = None) -> list[Example]:
    """The fenced blocks of a page such as "docs/sdk.md", in order."""
    found, heading = [], ""
    for match in _HEADING_OR_BLOCK.finditer((REPOSITORY / page).read_text(encoding="utf-8")):
        if match["heading"]:
            heading = match["heading"]
        elif language in (None, match["language"]):
            found.append(Example(page, heading, match["language"], match["code"]))
    assert found, f"{page} has no {language or ''} examples"
    return found
