"""Arithmetic in several float64 words that knows how far it may be from the truth, and when it is exact."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import TypeAlias

from treefold_engine.dtypes import F64
from treefold_engine.expr.floats import ZERO, two_product, two_sum
from treefold_engine.expr.functions import where
from treefold_engine.expr.nodes import Expr, const

TINY = 2.0**-900
"""The error term of a smaller product may underflow. Far less than this is lost then."""

Terms: TypeAlias = Sequence[tuple[int, Expr]]
"""Numbers to add, each with the word that it belongs in. A wrong guess costs precision, but never rigour."""


def add_into(
    words: Sequence[Expr], terms: Terms, first_sum: Callable[[Expr, Expr], tuple[Expr, Expr]] = two_sum
) -> tuple[tuple[Expr, ...], list[tuple[int, Expr]]]:
    """Add without error: each word hands its errors to the next. Gives the words, and what is left over."""
    waiting = defaultdict[int, list[Expr]](list)
    new = list(words)
    for level, term in terms:
        waiting[level].append(term)
    for level in range(len(new)):
        for term in waiting.pop(level, ()):
            if new[level] is ZERO:
                new[level] = term
            elif term is not ZERO:
                new[level], error = (two_sum if level else first_sum)(new[level], term)
                waiting[level + 1].append(error)
    return tuple(new), [(level, term) for level, rest in waiting.items() for term in rest]


def magnitude(terms: Iterable[Expr]) -> Expr:
    sizes = [abs(term) for term in terms if term is not ZERO]
    return reduce(add, sizes) if sizes else ZERO


def products(first: Terms, second: Terms, depth: int) -> list[tuple[int, Expr]]:
    """Terms whose sum is the product of two sums. Those past `depth` words are good only for their size."""
    terms = list[tuple[int, Expr]]()
    for p_level, p in first:
        for q_level, q in second:
            level = p_level + q_level
            terms += enumerate(two_product(p, q) if level < depth else [p * q], level)
    return terms


@dataclass(frozen=True, eq=False)
class Ball:
    """The truth lies within twice `radius` of the sum of `words`. The margin covers the radius's rounding.

    An overflow shows as a word or a radius that is not finite.
    """

    words: tuple[Expr, ...]
    """The largest first. Results have as many as the operand that has more. Unused ones are `ZERO`."""
    radius: Expr = ZERO
    grain: int = -1074
    """Every part is a multiple of this power of two. Products of narrow data need no check for underflow."""

    @property
    def head(self) -> Expr:
        return self.words[0]

    @property
    def slack(self) -> Expr:
        """How far the truth may be from `head`."""
        return 2 * magnitude([*self.words[1:], self.radius])

    @property
    def is_zero(self) -> Expr:
        return (self.head == 0) & (self.slack == 0)

    @property
    def has_sure_sign(self) -> Expr:
        return (self.slack < abs(self.head)) & (abs(self.head) < math.inf)

    def in_words(self, count: int) -> Ball:
        words = (*self.words, *[ZERO] * count)[:count]
        return Ball(words, magnitude([self.radius, *self.words[count:]]), self.grain)

    def tidied(self) -> Ball:
        """With the weight of the number in `head` again, after cancellation."""
        words = [word for word in self.words if word is not ZERO]
        for _ in range(len(words) - 1):
            for k in reversed(range(len(words) - 1)):
                words[k], words[k + 1] = two_sum(words[k], words[k + 1])
        return replace(self, words=tuple(words)).in_words(len(self.words))

    def __neg__(self) -> Ball:
        return replace(self, words=tuple(word if word is ZERO else -word for word in self.words))

    def __abs__(self) -> Ball:
        """Right only where the sign is sure, or the number is zero."""
        signed = (word if word is ZERO else where(self.head < 0, -word, word) for word in self.words)
        return replace(self, words=tuple(signed))

    def __add__(self, other: Ball) -> Ball:
        terms, grain = [*self._terms, *other._terms], min(self.grain, other.grain)
        return _gathered(terms, self._depth(other), [self.radius, other.radius], grain)

    def __sub__(self, other: Ball | float) -> Ball:
        if not isinstance(other, Ball):
            return self - exactly(other) if other else self
        return (self + -other).tidied()

    def __mul__(self, other: Ball) -> Ball:
        depth = self._depth(other)
        grain = self.grain + other.grain
        radii = []
        if grain < -1000:
            radii.append(where(self._least * other._least < TINY, const(TINY, F64), ZERO))
        if self.radius is not ZERO:
            radii.append(self.radius * magnitude([*other.words, other.radius, other.radius]))
        if other.radius is not ZERO:
            radii.append(other.radius * magnitude(self.words))
        return _gathered(products(self._terms, other._terms, depth), depth, radii, grain)

    def _depth(self, other: Ball) -> int:
        return max(len(self.words), len(other.words))

    @property
    def _terms(self) -> Terms:
        return [(level, word) for level, word in enumerate(self.words) if word is not ZERO]

    @property
    def _least(self) -> Expr:
        """The smallest part that is not zero."""
        parts = (part for part in (*self.words, self.radius) if part is not ZERO)
        sizes = [where(part == 0, math.inf, abs(part)) for part in parts] or [const(math.inf, F64)]
        return reduce(lambda p, q: where(p < q, p, q), sizes)


def exactly(number: float) -> Ball:
    return Ball((const(number, F64),), grain=1 - number.as_integer_ratio()[1].bit_length())


def _gathered(terms: Terms, depth: int, radii: Sequence[Expr], grain: int) -> Ball:
    words, rest = add_into([ZERO] * depth, terms)
    return Ball(words, magnitude([*radii, *(term for _, term in rest)]), grain)
