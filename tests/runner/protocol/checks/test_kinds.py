from housecall.protocol.checks.base import CheckKind
from housecall.protocol.checks.kinds import CHECK_KINDS


def test_every_kind_of_check_that_a_suite_may_use_can_grade_and_says_what_it_tests():
    usable = {name: kind for name, kind in CHECK_KINDS.items() if not kind.is_withheld}
    assert len(usable) > 15
    assert [name for name, kind in usable.items() if kind.grade is CheckKind.grade or not kind.__doc__] == []
