"""The label file that docs/evaluation.md reads."""

import json
import os
from pathlib import Path

os.environ["CLEF_JUDGE_CACHE"] = str(Path("cache").resolve())

rows = [
    {"question": f"Where is shop {n}?", "evidence": [text], "answer": text, "grounded": True}
    for n in range(60)
    for text in [f"Shop {n} is in Leeds."]
]
Path("labels.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
