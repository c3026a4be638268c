"""How well a judge's verdicts agree with people's."""

from collections.abc import Mapping

from housecall.protocol.reviews import Agreement


def agreement(verdicts: Mapping[tuple[bool, bool], int]) -> Agreement:
    """`verdicts` counts each pair of the judge's verdict and a person's."""
    total = sum(verdicts.values())
    agreed = sum(count for (judge, person), count in verdicts.items() if judge == person)
    by_judge = sum(count for (judge, _), count in verdicts.items() if judge)
    by_people = sum(count for (_, person), count in verdicts.items() if person)
    # The agreement that chance would give, times the total squared: in whole numbers, "no room above it" is exact.
    chance = by_judge * by_people + (total - by_judge) * (total - by_people)
    room = total**2 - chance
    return Agreement(
        count=total,
        agreed=agreed,
        rate=agreed / total if total else None,
        kappa=(agreed * total - chance) / room if room else None,
    )
