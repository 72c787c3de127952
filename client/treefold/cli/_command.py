"""Commands that drop no flag. Typer by itself keeps only the last value of one that is given twice."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand, TyperOption

from treefold_engine.errors import TreefoldError, invalid


def repeated(flag: str) -> TreefoldError:
    return invalid(f"{flag} is given more than once, and takes one value. Keep one.")


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and isinstance(option, TyperOption) and not _may_repeat(option):
                raise repeated("/".join([*option.opts, *option.secondary_opts]))
        return super().parse_args(ctx, args)


def _may_repeat(option: TyperOption) -> bool:
    """Its values are combined, or it can say only one thing."""
    return bool(option.multiple or (option.is_flag and not option.secondary_opts))
