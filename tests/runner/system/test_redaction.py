import base64
import json
from urllib.parse import quote

import pytest

from housecall.engine.privacy import scrub
from housecall.protocol.results.trials import Exchange, TrialResult
from housecall.protocol.text import clip, clip_start, dump_json
from housecall.system.processes.child import run_to_completion
from housecall.system.redaction import MASK, Redactor

SECRET = 'sk-fake/"Zq81+mVx0é\\TTp4r7LhW2c'


@pytest.mark.parametrize("spell", [str, json.dumps, repr, quote, lambda text: json.dumps(text, ensure_ascii=False)])
def test_a_secret_is_masked_however_it_is_escaped(spell):
    assert Redactor([SECRET])(f"<{spell(SECRET)}>").strip("<>\"'") == MASK


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
@pytest.mark.parametrize("before", ["", "a", "ab", "user:"])
def test_a_secret_is_masked_inside_base64_at_any_offset(encode, before):
    masked = Redactor([SECRET])(encode(f"{before}{SECRET}!".encode()).decode())
    assert len(masked.replace(MASK, "")) <= len(encode(before.encode())) + 8


def test_each_line_of_a_secret_is_masked_when_a_log_breaks_it_up():
    redact = Redactor(["first-line-of-key\nsecond-line-of-key"])
    assert redact("log: first-line-of-key\r\nlog: second-line-of-key") == f"log: {MASK}\r\nlog: {MASK}"


@pytest.mark.parametrize("kept", range(4, len(SECRET)))
def test_half_a_secret_beside_one_of_our_cuts_is_masked(kept):
    redact = Redactor([SECRET])
    assert redact(clip(f"key {SECRET} more", 5 + kept)) == f"key {MASK}…"
    assert redact(clip_start(f"more {SECRET} end", 5 + kept)) == f"…{MASK} end"


async def test_a_secret_that_a_child_prints_byte_by_byte_is_masked(tmp_path):
    script = "".join(f"printf '\\{byte:o}' >&2; sleep 0.002; " for byte in SECRET.encode())
    finished = await run_to_completion(script, cwd=tmp_path, env={"PATH": "/usr/bin:/bin"}, timeout=60, max_stdout=100)
    assert Redactor([SECRET])(finished.last_lines) == MASK


def test_empty_and_short_secrets_mangle_nothing():
    assert Redactor(["", " ", "none", "\n" * 20])("none of this … is secret") == "none of this … is secret"


def test_our_own_tokens_are_masked_without_being_known():
    assert Redactor()("hc_live_" + "a" * 32 + " hcr_" + "B-" * 16) == f"{MASK} {MASK}"


def test_a_secret_that_is_also_one_of_our_words_leaves_the_result_whole():
    turn = Exchange(input={"unscored": ["transcript"]}, output="unscored", seconds=1)
    result = TrialResult(case_id="unscored", outcome="unscored", transcript=[turn])
    clean = scrub(result, Redactor(["unscored", "transcript"])).result
    assert (clean.case_id, clean.outcome) == ("unscored", "unscored")
    assert (clean.transcript[0].input, clean.transcript[0].output) == ({MASK: [MASK]}, MASK)


@pytest.mark.parametrize(
    "text",
    ['a "quoted\\secret" é', "line one\nline two", "hc_live_0123456789abcdefgh", "an old label", "line one…", "plain"],
)
def test_one_look_at_dumped_json_finds_whatever_would_be_redacted(text):
    redact = Redactor(['"quoted\\secret" é', "line one\nline two"])
    redact.rename("old label", "name")
    for value in ({"key": [text]}, {text: 1}):
        assert redact.may_change(dump_json(value)) == (redact(text) != text) == (text != "plain")
