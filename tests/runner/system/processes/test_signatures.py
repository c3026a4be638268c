import functools

import pytest

from housecall.system.processes.python.signatures import CHECK, TARGET, Parameter, SignatureMismatch, bind
from housecall.system.processes.python.worker.loading import parameters_of

VALUES = {name: name.upper() for name in ("answer", "conversation_id", *CHECK.by_name)}


def called(function, role):
    args, kwargs = bind("f", [Parameter(*found) for found in parameters_of(function)], role).fill(VALUES)
    return function(*args, **kwargs)


def passing_on(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))


def supplying_a_client(function):
    return functools.wraps(function)(lambda message: function(message, "client"))


@pytest.mark.parametrize(
    ("role", "function", "got"),
    [
        (TARGET, lambda input: input, "INPUT"),
        (TARGET, lambda text, past: (text, past), ("INPUT", "HISTORY")),
        (TARGET, lambda text, model="mine": model, "mine"),
        (TARGET, lambda text, model="mine", history=None: (model, history), ("mine", "HISTORY")),
        (TARGET, lambda text, past, /, *, conversation_id: (past, conversation_id), ("HISTORY", "CONVERSATION_ID")),
        (TARGET, lambda text, metadata, history, /: (metadata, history), ("METADATA", "HISTORY")),
        (TARGET, lambda text, expected=None: expected, None),
        (TARGET, lambda *args, **kwargs: (args, kwargs), (("INPUT",), {})),
        (TARGET, passing_on(lambda text, history: history), "HISTORY"),
        (TARGET, supplying_a_client(lambda text, client: client), "client"),
        (TARGET, functools.partial(lambda model, text: (model, text), "mine"), ("mine", "INPUT")),
        (CHECK, lambda got, want: (got, want), ("ANSWER", "EXPECTED")),
        (CHECK, lambda got, input, tool_calls: (input, tool_calls), ("INPUT", "TOOL_CALLS")),
    ],
)
def test_a_function_gets_what_it_asks_for(role, function, got):
    assert called(function, role) == got


@pytest.mark.parametrize(
    ("role", "function", "problem"),
    [
        (TARGET, lambda: 0, "no positional parameter for the input"),
        (TARGET, lambda *, text: 0, "no positional parameter"),
        (TARGET, lambda history, text: 0, 'first parameter is called "history"'),
        (TARGET, lambda self, text: 0, "name it on an instance"),
        (TARGET, lambda text, client, history: 0, '"client"'),
        (TARGET, lambda text, *, client: 0, '"client"'),
        (CHECK, lambda expected, output: 0, 'is called "expected", but would get the answer'),
        (CHECK, lambda got, want, rubric: 0, '"rubric"'),
    ],
)
def test_a_signature_that_cannot_be_filled_is_refused(role, function, problem):
    with pytest.raises(SignatureMismatch, match=problem):
        called(function, role)
