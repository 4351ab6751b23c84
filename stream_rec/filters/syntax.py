"""Parses an expression into a tree. It needs no model, and lark is imported at the first parse."""

import re
from datetime import timedelta
from functools import cache, lru_cache
from typing import Any, NamedTuple

from stream_rec.errors import FilterError

MAX_LENGTH, MAX_DEPTH, MAX_CONDITIONS = 8192, 32, 64

_UNITS = {"ms": "milliseconds", "s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_DURATION = re.compile(r"(\d+(?:\.\d+)?) *([a-z]+)", re.ASCII)
_GRAMMAR = r"""
?start: any
?any: all (_OR all)*
?all: negation (_AND negation)*
?negation: test | NOT negation -> not
?test: sum
    | sum SIGN sum                  -> compare
    | sum [NOT] IN sum              -> within
    | sum [NOT] BETWEEN sum _AND sum -> between
    | sum IS [NOT] NULL             -> is_null
?sum: product | sum (PLUS | MINUS) product -> arithmetic
?product: signed | product (TIMES | OVER) signed -> arithmetic
?signed: atom | MINUS signed -> negative
?atom: (NUMBER | DURATION | TEXT | TRUE | FALSE | NULL) -> literal
    | NAME (TEXT | NUMBER NAME)     -> typed
    | NAME "(" ")"                  -> call
    | (NAME | QUOTED)               -> name
    | PARAMETER                     -> parameter
    | "(" any ")"                   -> brackets
    | ("(" (sum ("," sum)+)? CLOSE | "[" (sum ("," sum)*)? CLOSE_LIST) -> list

_OR: "or"i
_AND: "and"i
NOT: "not"i
IN: "in"i
IS: "is"i
BETWEEN: "between"i
NULL: "null"i
TRUE: "true"i
FALSE: "false"i
SIGN: /<=|>=|<>|!=|==|[<>=]/
PLUS: "+"
MINUS: "-"
TIMES: "*"
OVER: "/"
CLOSE: ")"
CLOSE_LIST: "]"
DURATION.2: /[0-9]+(\.[0-9]+)?(ms|[smhdw])\b/
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?/
TEXT: /'([^']|'')*'/
QUOTED.2: /(item\.)?"([^"]|"")+"/
NAME: /[^\W\d]\w*(\.\w+)*/
PARAMETER: /\$\w+/
%ignore /\s+/
"""
_TESTS = frozenset({"compare", "within", "is_null"})
_SIGNS = {"<>": "!=", "==": "="}


class Node(NamedTuple):
    kind: str
    position: int
    value: Any = None
    """A literal, a name or an operator."""
    children: tuple["Node", ...] = ()
    depth: int = 0
    conditions: int = 0


class Fault(Exception):
    """A fault at a position in an expression, before it is known which option held that."""

    def __init__(self, message: str, position: int) -> None:
        self.message, self.position = message, position

    def within(self, parameter: str) -> FilterError:
        return FilterError(f"{parameter}, at character {self.position + 1}: {self.message}", parameter, self.position)


def duration_of(text: str) -> timedelta | None:
    """Reads `48h` or `2 days`."""
    if match := _DURATION.fullmatch(text.lower()):
        unit = _UNITS.get(match[2], match[2].removesuffix("s") + "s")
        if unit in _UNITS.values() and float(match[1]) < 1e8 * timedelta(1) / timedelta(**{unit: 1}):
            return timedelta(**{unit: float(match[1])})
    return None


def _node(kind: str, position: int, value: Any, *children: Node) -> Node:
    depth = 1 + max((child.depth for child in children), default=0)
    conditions = (kind in _TESTS) + sum(child.conditions for child in children)
    conditions += sum(not child.conditions for child in children) if kind in ("any", "all", "not") else 0
    if depth > MAX_DEPTH:
        raise Fault(f"an expression may be nested {MAX_DEPTH} deep at most", position)
    if conditions > MAX_CONDITIONS:
        raise Fault(f"an expression may have {MAX_CONDITIONS} conditions at most; IN counts as one", position)
    return Node(kind, position, value, children, depth, conditions)


def _unless(negation: Any, node: Node) -> Node:
    return _node("not", negation.start_pos, None, node) if negation else node


def _literal(token: Any) -> Any:
    text = str(token)
    if token.type == "TEXT":
        return text[1:-1].replace("''", "'")
    if token.type == "NUMBER":
        return int(text) if text.isdigit() and len(text) < 400 else float(text)
    if token.type == "DURATION":
        return _duration(text, token.start_pos)
    return {"TRUE": True, "FALSE": False, "NULL": None}[token.type]


def _duration(text: str, position: int) -> timedelta:
    if (duration := duration_of(text)) is None:
        raise Fault(f"{text[:40]!r} is no duration; write one like 90s, 15m, 48h, 7d or 2w", position)
    return duration


def _build(rule: Any, parts: list[Any]) -> Node:
    """Builds the node for one rule of the grammar, from its tokens and nodes."""
    match rule, *parts:
        case "any" | "all" | "brackets", *children:
            return _node(rule, children[0].position, None, *children)
        case "not", word, child:
            return _unless(word, child)
        case "compare" | "arithmetic", left, sign, right:
            return _node(rule, sign.start_pos, _SIGNS.get(sign, str(sign)), left, right)
        case "within", left, negation, word, right:
            return _unless(negation, _node(rule, word.start_pos, "=", left, right))
        case "between", middle, negation, word, low, high:
            ends = (_node("compare", word.start_pos, sign, middle, end) for sign, end in ((">=", low), ("<=", high)))
            return _unless(negation, _node("all", word.start_pos, None, *ends))
        case "is_null", child, word, negation, _:
            return _unless(negation, _node(rule, word.start_pos, None, child))
        case "negative", sign, child:
            return _node("arithmetic", sign.start_pos, "*", Node("literal", sign.start_pos, -1), child)
        case "list", *elements, end:
            return _node(rule, elements[0].position if elements else end.start_pos, None, *elements)
        case "literal", token:
            return Node(rule, token.start_pos, _literal(token))
        case "parameter", token:
            return Node(rule, token.start_pos, token[1:])
        case "name", token:
            name = token.removeprefix("item.")
            name = name[1:-1].replace('""', '"') if token.type == "QUOTED" else str(name)
            return Node("of_item" if token.startswith("item.") else "field", token.start_pos, name)
        case "call", name if name.lower() == "now":
            return Node("now", name.start_pos)
        case "typed", name, text if name.lower() in ("date", "timestamp"):
            return Node("time", text.start_pos, _literal(text))
        case "typed", name, *words if name.lower() == "interval":
            return Node("literal", name.start_pos, _duration(" ".join(words).strip("'"), name.start_pos))
        case "typed", _, word, *_:
            raise Fault(f"an operator such as = is missing before {word[:40]}", word.start_pos)
    raise Fault("the only function is now()", parts[0].start_pos)


class _Builder:
    """Gives lark a callback for each rule, so that no recursion builds the tree."""

    def __getattr__(self, rule: str) -> Any:
        if not rule.islower() or rule.startswith("_"):
            raise AttributeError(rule)
        return lambda parts: _build(rule, parts)


@cache
def _parser() -> Any:
    from lark import Lark

    return Lark(_GRAMMAR, parser="lalr", lexer="basic", transformer=_Builder())


@lru_cache(maxsize=1024)
def _parse(text: str) -> Node:
    from lark import UnexpectedCharacters, UnexpectedToken

    try:
        tree: Node = _parser().parse(text)
    except UnexpectedCharacters as error:
        fault = "this quote is never closed" if error.char in "'\"" else f"{error.char!r} is not understood"
        raise Fault(fault + "; write AND, OR or NOT" * (error.char in "&|!"), error.pos_in_stream or 0) from None
    except UnexpectedToken as error:
        if error.token.type == "$END":
            raise Fault("the expression is not complete", len(text)) from None
        raise Fault(f"{error.token[:40]!r} was not expected", error.token.start_pos) from None
    return tree


def parse(text: str, parameter: str = "where") -> Node:
    """Raises FilterError, which names `parameter` as the option that holds the text."""
    if not isinstance(text, str):
        raise FilterError(f"{parameter} must be text, not {type(text).__name__}", parameter)
    try:
        if len(text) > MAX_LENGTH:
            raise Fault(f"an expression may have {MAX_LENGTH} characters; give long lists as $params", MAX_LENGTH)
        return _parse(text)
    except Fault as fault:
        raise fault.within(parameter) from None
