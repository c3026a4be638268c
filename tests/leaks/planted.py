"""Made-up secrets, built when the tests run so that no file holds one."""

import random
import string


def token(seed, length=24, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(seed).choices(alphabet, k=length))


def phrase(seed):
    """A password that only its name gives away."""
    return f"blue-{seed}-horse"
