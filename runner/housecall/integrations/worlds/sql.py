"""The part of SQL that query languages such as SOQL and JQL share: conditions, an order and a limit."""

import fnmatch
import re
from collections.abc import Callable
from typing import Any

from housecall.integrations.worlds.filters import Test, field_named, ordered, same, search_for
from housecall.integrations.worlds.state import Refused
from housecall.protocol.suite.worlds.conditions import Record, folded, in_order
from housecall.protocol.text import clip, parse_json, suggest

# Both keep the parser far from Python's limit on recursion, and one call short.
MAX_QUERY_CHARS = 4000
MAX_NESTING = 20

_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[<>!]=|<>|!~|[^\s=<>!~(),;'"]+|[^\s;]""", re.DOTALL)
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "=": same,
    "is": same,
    ">=": lambda value, wanted: in_order(wanted, value),
    "<=": in_order,
    ">": lambda value, wanted: in_order(wanted, value) and not in_order(value, wanted),
    "<": lambda value, wanted: in_order(value, wanted) and not in_order(wanted, value),
    "~": lambda value, wanted: search_for(str(wanted).replace("*", " "))({"": value}),
    "like": lambda value, wanted: value is not None and fnmatch.fnmatchcase(folded(value), _glob(folded(wanted))),
}
_OPPOSITES = {"!=": "=", "<>": "=", "!~": "~"}
_OPERATORS = "an operator such as =, !=, <, >, ~, LIKE or IN"


def run_query(query: str, records: list[Record], table_field: str) -> list[Record]:
    """`FROM x` keeps the records whose `table_field` is x. Whole records come back, whatever is selected."""
    if len(query) > MAX_QUERY_CHARS:
        raise Refused("too_large", f"The query is longer than {MAX_QUERY_CHARS:,} characters. Shorten it.")
    return _Query(query, records).run(table_field) if records else []


class _Query:
    def __init__(self, text: str, records: list[Record]) -> None:
        self._tokens: list[str] = _TOKEN.findall(text)[::-1]
        self._records = records

    def run(self, table_field: str) -> list[Record]:
        found = self._records
        if self._took("select"):
            while not self._took("from"):
                self._take("FROM")
            table = self._take("a name after FROM")
            found = [record for record in found if same(record.get(table_field, table), table)]
        if self._took("where") or self._next not in ("", "order", "limit"):
            found = list(filter(self._either(0), found))
        if self._took("order"):
            self._expect("by")
            for field, descending in reversed(self._order()):
                found = ordered(found, field, descending)
        if self._took("limit"):
            if not re.fullmatch("[0-9]{1,9}", self._next):
                raise self._wanted("a number")
            found = found[: int(self._tokens.pop())]
        if self._tokens:
            raise self._wanted("AND, OR, ORDER BY or LIMIT")
        return found

    def _order(self) -> list[tuple[str, bool]]:
        keys: list[tuple[str, bool]] = []
        while not keys or self._took(","):
            keys.append((self._field(), not self._took("asc") and self._took("desc")))
        return keys

    def _either(self, depth: int) -> Test:
        groups = [[self._term(depth)]]
        while self._next in ("and", "or"):
            if self._tokens.pop().lower() == "or":
                groups.append([])
            groups[-1].append(self._term(depth))
        return lambda record: any(all(test(record) for test in group) for group in groups)

    def _term(self, depth: int) -> Test:
        if depth > MAX_NESTING:
            raise Refused("too_large", f"The query is nested deeper than {MAX_NESTING}. Simplify it.")
        if self._took("not"):
            test = self._term(depth + 1)
            return lambda record: not test(record)
        if self._took("("):
            test = self._either(depth + 1)
            self._expect(")")
            return test
        return self._comparison()

    def _comparison(self) -> Test:
        everywhere = not field_named("text", self._records) and self._took("text")
        field = "" if everywhere else self._field()
        negated = self._took("not") != (self._next in _OPPOSITES)
        operator = _OPPOSITES.get(self._next, self._next)
        if operator != "in" and operator not in _COMPARISONS:
            raise self._wanted(_OPERATORS)
        self._tokens.pop()
        negated ^= operator == "is" and self._took("not")
        choices = self._values() if operator == "in" else [self._value()]
        compare = _COMPARISONS.get(operator, same)

        def test(record: Record) -> bool:
            value = record if everywhere else record.get(field)
            holds = any(value in (None, "", []) if each is None else compare(value, each) for each in choices)
            return holds != negated

        return test

    def _values(self) -> list[Any]:
        self._expect("(")
        values = [self._value()]
        while self._took(","):
            values.append(self._value())
        self._expect(")")
        return values

    def _value(self) -> Any:
        token = self._take("a value")
        if token[0] in "'\"" and len(token) > 1:
            return re.sub(r"\\(.)", r"\1", token[1:-1])
        if self._next == "(":
            raise Refused("bad_arguments", f"The query cannot call {clip(token, 40)}(). Write the value itself.")
        try:
            return None if token.lower() == "empty" else parse_json(token.lower())
        except ValueError:
            return token

    def _field(self) -> str:
        name = self._take("a field").strip("'\"")
        if field := field_named(name, self._records):
            return field
        advice = suggest(name, {key for record in self._records for key in record})
        raise Refused("bad_arguments", f'The query names the unknown field "{clip(name, 60)}". {advice}')

    @property
    def _next(self) -> str:
        return self._tokens[-1].lower() if self._tokens else ""

    def _took(self, word: str) -> bool:
        return self._next == word and bool(self._tokens.pop())

    def _take(self, what: str) -> str:
        if not self._tokens:
            raise self._wanted(what)
        return self._tokens.pop()

    def _expect(self, word: str) -> None:
        if not self._took(word):
            raise self._wanted(f'"{word.upper()}"')

    def _wanted(self, what: str) -> Refused:
        place = f'at "{clip(self._tokens[-1], 40)}"' if self._tokens else "at its end"
        return Refused("bad_arguments", f"The query needs {what} {place}.")


def _glob(pattern: str) -> str:
    return re.sub(r"([*?\[])", r"[\1]", pattern).replace("%", "*").replace("_", "?")
