import inspect

from housecall.checks.graders import grader_of
from housecall.protocol.suite.checks.kinds import AnyCheck
from housecall.suites.validation import kinds_of


def test_every_type_of_check_that_a_suite_may_use_has_a_grader():
    _, types = kinds_of(AnyCheck)
    assert len(types) > 15
    assert [each for each in types if not inspect.iscoroutinefunction(grader_of(each))] == []
