"""The files that docs/going-live.md reads, or makes by command. The rows are made up."""

import json
from pathlib import Path

from clef_judge import Gate, LocalJudge
from clef_judge.evaluation import qualify

rows = [
    {"question": question, "evidence": [text], "answer": text, "grounded": True, "group": n, "spans": []}
    for n in range(1, 17)
    for question, text in [(f"Where is shop {n}?", f"Shop {n} is in Leeds.")]
]
for name in ("ragtruth_qa_report.jsonl", "sample.jsonl"):
    Path(name).write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
qualified = qualify(
    Gate(LocalJudge(), pipeline_version="2027-01"), "sample.jsonl", max_risk=0.3, cache="cache"
)
qualified.policy.save("policy.json")
