"""The smallest agent worth testing: a function from a question to an answer."""

ANSWERS = {
    "open": "We are open from 9 to 17, Monday to Friday.",
    "ship": "Shipping costs $4.90, and is free from $50.",
}


def answer(question: str) -> str:
    known = (text for topic, text in ANSWERS.items() if topic in question.lower())
    return next(known, "I do not know. Please write to our support team.")
