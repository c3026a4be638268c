"""Select records by an agent's arguments, or by the part of SQL that languages such as SOQL and JQL share."""

import fnmatch
import re
from collections.abc import Callable
from typing import Any

from housecall.integrations.worlds.state import Refused
from housecall.protocol.suite.worlds.conditions import Record, contains, field_of, folded, in_order, rank
from housecall.protocol.text import clip, parse_json, suggest

Test = Callable[[Record], bool]

_TERM = re.compile(r'(?:(?P<field>\w+):)?(?:"(?P<phrase>[^"]*)"|(?P<word>[^\s"]+))')

# Both keep the parser far from Python's limit on recursion, and one call short.
MAX_QUERY_CHARS = 4000
MAX_NESTING = 20

_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[<>!]=|<>|!~|[^\s=<>!~(),;'"]+|[^\s;]""", re.DOTALL)

_OPPOSITES = {"!=": "=", "<>": "=", "!~": "~"}
_OPERATORS = "an operator such as =, !=, <, >, ~, LIKE or IN"


def filter_on(field: str, use: str, wanted: Any) -> Test:
    if use == "contains":
        return lambda record: contains(field_of(record, field), wanted)
    if use == "at_least":
        return lambda record: in_order(wanted, field_of(record, field))
    if use == "at_most":
        return lambda record: in_order(field_of(record, field), wanted)
    return lambda record: wanted == [] or same(field_of(record, field), wanted)


def same(value: Any, wanted: Any) -> bool:
    """A list on either side means any of its items."""
    if isinstance(wanted, list):
        return any(same(value, each) for each in wanted)
    if isinstance(value, list):
        return any(same(each, wanted) for each in value)
    if isinstance(value, str) or isinstance(wanted, str):
        return value is not None and folded(value) == folded(wanted)
    return bool(value == wanted)


def search_for(query: str) -> Test:
    """Every word or "quoted phrase" occurs in the record; `field:word` looks in that field if the record has it."""
    terms = {(found["field"] or "", folded(found["phrase"] or found["word"] or "")) for found in _TERM.finditer(query)}
    terms.discard(("", "*"))

    def test(record: Record) -> bool:
        for field, word in terms:
            key = field_named(field, [record]) if field else None
            if word not in folded(_text_in(record[key] if key else record)):
                return False
        return True

    return test


def field_named(name: str, records: list[Record]) -> str | None:
    """The records' own spelling of a field."""
    return next((key for record in records for key in record if key.lower() == name.lower()), None)


def ordered(records: list[Record], field: str, descending: bool) -> list[Record]:
    return sorted(records, key=lambda record: rank(field_of(record, field)), reverse=descending)


def _text_in(value: Any) -> str:
    """The values without the keys, which every record has."""
    if isinstance(value, list | dict):
        items = value.values() if isinstance(value, dict) else value
        return "\n".join([item if type(item) is str else _text_in(item) for item in items])
    return "" if value is None else str(value)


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
