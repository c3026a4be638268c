"""The two generated stages as files, in the shapes that assert-ai gives them, with our ids added."""

import json
from collections.abc import Mapping, Sequence

from housecall.behaviors.writing import Written
from housecall.protocol.behaviors import Category
from housecall.protocol.text import clip, dump_json


def stage_files(
    name: str, description: str, categories: Sequence[Category], cases: Mapping[str, Written]
) -> dict[str, bytes]:
    taxonomy = {
        "behavior": {"name": name, "definition": description},
        "definition_of_terms": [],
        "behavior_categories": [category.model_dump() | {"examples": []} for category in categories],
        "meta": {"source": "housecall"},
    }
    names = {category.id: category.name for category in categories}
    rows = (
        {
            "type": case.kind,
            "test_case_id": case_id,
            "behavior": name,
            "category_id": case.category,
            "seed": {"title": clip(" ".join(case.text.split()), 80), "description": case.text, "system_prompt": ""},
            "dimensions": {"behavior": names[case.category], **dict(sorted(case.levels.items()))},
        }
        for case_id, case in cases.items()
    )
    return {
        "taxonomy.json": (json.dumps(taxonomy, indent=2, ensure_ascii=False) + "\n").encode(),
        "test_set.jsonl": b"".join(dump_json(row) + b"\n" for row in rows),
    }
