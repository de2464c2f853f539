"""Everything that affects a verdict, as the fields that a policy is matched on."""

import json

from clef_judge._judge import Judge
from clef_judge._verdict import MIN_THRESHOLD

# Raise one when its logic changes. tests/test_fingerprint.py fails until you do.
BLOCK_CUTTING = 1
CHECKS = 1


def fingerprint(judge: Judge, require_citations: bool, pipeline_version: str | None) -> dict[str, object]:
    fields = {
        "judge": type(judge).__name__,
        **{f"judge.{name}": value for name, value in judge.identity.items()},
        "judge.threshold": max(MIN_THRESHOLD, judge.threshold),
        "block_cutting": BLOCK_CUTTING,
        "checks": CHECKS,
        "require_citations": require_citations,
        "pipeline_version": pipeline_version,
    }
    # Through JSON, so that it compares equal to its own copy in a policy file.
    return dict(json.loads(json.dumps(fields)))
