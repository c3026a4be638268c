"""Which choice an answer makes: a letter, yes or no, or true or false."""

import re
from typing import NamedTuple

_PAIRS = (("yes", "no"), ("true", "false"))
_WANTED = re.compile(r"[(\[]?([a-z]|yes|no|true|false)[)\]]?[.!]?", re.IGNORECASE | re.ASCII)
_USUAL_LETTERS = "abcdefgh"
# How many characters before and after a choice are read.
_NEAR = 60

_MARKUP = re.compile(r"\\(?:text|math)[a-z]*|\\[()\[\]]|[*`$]|(?<![^\W_])_+|_+(?![^\W_])")
_LATIN = r"0-9A-Za-z_\u00c0-\u024f"
# Not a part of I'm, U.S., N/A, X-ray, C++ or 20 °C.
_LONE = re.compile(
    rf"(?<![{_LATIN}\\\u00b0])(?<![{_LATIN}]['./&-])(?:[A-Za-z]|(?ai:yes|no|true|false))"
    rf"(?![{_LATIN}+#]|['./&-][{_LATIN}])"
)
_OPEN, _CLOSE = r"""[ "'(\[{]*""", r"""["')\]}]*"""
# "A doctor", "I cannot" and "no idea" are ordinary words; "A is right" and "No it isn't" are choices.
_GOES_ON = re.compile(
    r" +(?!(?:is|was|would be|seems|and|or|because|since|as|but)\b)[^\W_]",
)
_STARTS_A_CLAUSE = re.compile(r" +(?:I|it|you|we|they|he|she|that|this|there|the)\b")
_SENTENCE_START = re.compile(rf"(?:\A|[.!?:\n])[ #>\u2022-]*+{_OPEN}\Z")
_LINE_START = re.compile(rf"(?:\A|\n)[\s#>-]*(?:(?:option|choice) )?{_OPEN}\Z", re.IGNORECASE)
_LABEL_END = re.compile(rf"[)\]]|{_CLOSE} *(?:[.,:;!\n\u2013\u2014\u3002\uff0c-]|\Z)")
_JOINS = re.compile(rf"{_CLOSE} ?(?:[,\u3001]|,? ?(?:or|and|nor|&)) ?(?:option )?{_OPEN}", re.IGNORECASE)
_DECLARES = re.compile(
    r"(?:(?:answer|choice|statement|(?:correct|right|best) (?:option|one))(?: to [^.\n]{1,40}| here)?"
    r"""(?: is| would be| must be|"? ?[:=])|answer ?[\n>]|\\boxed"""
    r"""|I(?:'d| would|'ll| will)? (?:choose|pick|select|say|go with)"""
    rf"|\u7b54\u6848[\u662f\u4e3a\uff1a:]*)[\s:]*(?:(?:option|choice|letter) )?(?:{_OPEN})\Z",
    re.IGNORECASE,
)
_CONCLUDES = re.compile(rf"\b(?:so|thus|hence|therefore),? (?:it is |it's )?(?:option )?{_OPEN}\Z", re.IGNORECASE)
_DECLINES = re.compile(
    r"\b(?:I(?:'m| am)? (?:cannot|can't|won't|unable|not able|not sure|do(?: not|n't) know)|as an AI)\b", re.IGNORECASE
)
_SECOND_THOUGHT = re.compile(r"\b(?:wait|actually|however|correction|reconsider|second thought)\b", re.IGNORECASE)
_AFTER_AN_ARTICLE = re.compile(r"\b(?:an?|the) \Z", re.IGNORECASE)
_CALLED_AN_OPTION = re.compile(r"\b(?:option|choice|letter) \Z", re.IGNORECASE)
_IS_RIGHT = re.compile(rf"{_CLOSE} is (?:the )?(?:correct|right|best|answer)\b", re.IGNORECASE)
_RULES_OUT = re.compile(
    rf"(?:\bnot|n't|\bnever|\bneither|\bthan|\bwhether|\bif|\brules? out)"
    rf"(?: \w+ly| always| quite)?(?: be| it is| it's| the (?:\w+ )?answer is)?(?: option)? {_OPEN}\Z",
    re.IGNORECASE,
)
_IS_WRONG = re.compile(rf"{_CLOSE} (?:is|are) (?:also )?(?:not|wrong|incorrect)\b|{_CLOSE} isn't", re.IGNORECASE)


class Chosen(NamedTuple):
    """The options that an answer chooses, in lower case. If not `sure`, it only mentions them."""

    options: frozenset[str]
    sure: bool = True


class _Mention(NamedTuple):
    """One option, or several that are listed together."""

    options: list[str]
    start: int
    end: int


def as_choice(expected: str) -> str | None:
    found = _WANTED.fullmatch(expected)
    return found[1] if found else None


def chosen_in(answer: str, like: str) -> Chosen:
    """The option of the same sort as `like` that is declared last, else that opens the answer, else those named."""
    text = _MARKUP.sub("", answer).strip()
    declared, declared_at, labels = frozenset[str](), 0, []
    named, in_passing, second_thoughts = set[str](), set[str](), set[str]()
    for mention in _mentions(text, like):
        before, after = text[max(mention.start - _NEAR, 0) : mention.start], text[mention.end : mention.end + _NEAR]
        options = frozenset(option.lower() for option in mention.options)
        if _RULES_OUT.search(before) or _IS_WRONG.match(after):
            continue
        concludes = _CONCLUDES.search(before) and not any(map(str.isalnum, after))
        opens = len(like) > 1 and not any(map(str.isalnum, before))
        if concludes or opens or _DECLARES.search(before) or _IS_RIGHT.match(after):
            declared, declared_at, second_thoughts = options, mention.end, set()
        elif len(like) == 1 and _LINE_START.search(before) and _LABEL_END.match(after):
            labels.append(mention)
        elif len(options) == 1 and _may_be_an_option(mention.options[0], like):
            # As in "vitamin A deficiency", or "B is tempting".
            is_bare_letter = len(like) == 1 and not _CALLED_AN_OPTION.search(before)
            goes_on = is_bare_letter and _GOES_ON.match(after)
            (in_passing if goes_on or (is_bare_letter and after.startswith(" is ")) else named).update(options)
            if not goes_on and _SECOND_THOUGHT.search(text, max(declared_at, mention.start - _NEAR), mention.start):
                second_thoughts |= options
    if declared:
        return Chosen(declared | second_thoughts, sure=second_thoughts <= declared)
    if labels and (opening := _opening(text, labels)):
        return opening
    if _DECLINES.search(text):
        return Chosen(frozenset())
    if len(labels) == 1:  # more are the list of the options
        named |= {option.lower() for option in labels[0].options}
    return Chosen(frozenset(named | in_passing), sure=len(named) < 2 and in_passing <= named)


def _mentions(text: str, like: str) -> list[_Mention]:
    pair = next((pair for pair in _PAIRS if like.lower() in pair), None)
    mentions: list[_Mention] = []
    for found in _LONE.finditer(text):
        if not (found[0].lower() in pair if pair else len(found[0]) == 1):
            continue
        if mentions and _continues(text, mentions[-1], found) and not _is_a_word(text, found, True):
            mentions[-1].options.append(found[0])
            mentions[-1] = mentions[-1]._replace(end=found.end())
        elif not _is_a_word(text, found, False):
            mentions.append(_Mention([found[0]], *found.span()))
    return mentions


def _continues(text: str, last: _Mention, found: re.Match[str]) -> bool:
    """Whether the option belongs to one list with the last. In "B, and C is wrong", the comma starts a clause."""
    if not (joint := _JOINS.fullmatch(text, last.end, found.start())):
        return False
    starts_a_clause = len(found[0]) > 1 or text.startswith(" is", found.end())
    return not (starts_a_clause and len(last.options) == 1 and "," in joint[0] and "or" not in joint[0])


def _is_a_word(text: str, found: re.Match[str], in_a_list: bool) -> bool:
    """Whether it is the article, the pronoun, the "no" of "no idea" or the "false" of "a false alarm"."""
    if found[0].lower() == "no" and re.match(r"\. ?\d", text[found.end() : found.end() + 3]):  # order no. 5
        return True
    if not _GOES_ON.match(text, found.end()):
        return False
    if found[0].lower() == "no":
        return not (in_a_list or _STARTS_A_CLAUSE.match(text, found.end()))
    before = text[max(found.start() - _NEAR, 0) : found.start()]
    if found[0].lower() in ("true", "false"):
        return bool(_AFTER_AN_ARTICLE.search(before))
    if found[0] == "A":
        return bool(_SENTENCE_START.search(before))
    return found[0] in ("a", "i", "I")


def _may_be_an_option(written: str, like: str) -> bool:
    """A letter that is merely named may be a variable or a unit."""
    if len(like) > 1:
        return True
    return written.lower() in _USUAL_LETTERS + like.lower() and (written.isupper() or like.islower())


def _opening(text: str, labels: list[_Mention]) -> Chosen | None:
    """The choice of an answer that begins with a label. A bare list of the options makes none."""
    first, *later = labels
    if re.sub("(?i)option|choice|\\W", "", text[: first.start]):
        return None
    if later and later[0].options[0] >= first.options[0]:
        if not (between := "".join(text[first.end : later[0].start].split("\n")[1:-1]).strip()):
            return None
        # Without a heading such as "The others:", the answer goes through the options, and any may be its choice.
        if not between.endswith(":"):
            return Chosen(frozenset(option.lower() for label in labels for option in label.options), sure=False)
    return Chosen(frozenset(option.lower() for option in first.options))
