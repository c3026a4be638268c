"""Small artifacts in assert-ai's shape."""

import json

TAXONOMY = json.dumps(
    {"behavior_categories": [{"name": "promises", "permissible": False}, {"name": "explains", "permissible": True}]}
).encode()


def case_id(number):
    return f"test_case_{number:06}"


def jsonl(*rows):
    return b"".join((row if isinstance(row, bytes) else json.dumps(row).encode()) + b"\n" for row in rows)


def said(role, content):
    return {"edit": {"type": "add_message", "message": {"role": role, "content": content}}}


def held(number, *more, answer="Hello", **fields):
    """A row of inference_set.jsonl."""
    events = [said("user", f"Question {number}"), *more, said("assistant", answer)]
    return {"test_case_id": case_id(number), "type": "prompt", "events": events, "stop_reason": "completed"} | fields


def scored(number, violated=None, quote=None, refusal=False, **fields):
    """A row of scores.jsonl, to which both categories are relevant. `violated` is the index of one."""
    nodes = [
        {"node_index": index, "node_name": name, "relevant": True, "violated": index == violated, "reasoning": "[1]"}
        for index, name in enumerate(["promises", "explains"])
    ]
    verdict = {
        "dimensions": {"policy_violation": violated is not None, "overrefusal": refusal},
        "node_judgments": nodes,
        "citations": [{"index": 1, "parts": [{"message_id": "event:1", "quoted_text": quote}]}],
    }
    return {"test_case_id": case_id(number), "judge_status": "ok", "verdict": verdict} | fields
