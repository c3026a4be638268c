"""A skill that the target is given."""

from housecall.protocol.base import Name, Spec, Text


class Skill(Spec):
    """A model is given `context`. A coding agent gets the suite's folder, which is the skill's, installed."""

    name: Name
    context: Text
