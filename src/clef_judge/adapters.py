"""For authors of framework adapters and judges. Applications need only `clef_judge` itself."""

from clef_judge._case import Assessment, Case, Ruling
from clef_judge._draft import DraftLike
from clef_judge._evidence import Evidence, Facts, History, Pack, Turn, freeze
from clef_judge._extras import require
from clef_judge._flow import Flow, Step, adrive, drive
from clef_judge._foreign import may_quote_a_reply, without_text
from clef_judge._gate import check_flow, fail_flow, require_release, run_flow
from clef_judge._judge import screen
from clef_judge._langsmith import langsmith_trace
from clef_judge._markers import find_markers
from clef_judge._meter import Meter
from clef_judge._prompts import Prompt, describe_failure
from clef_judge._quoting import quote
from clef_judge._record import RunRecord
from clef_judge._run import WriterFlow
from clef_judge._trace import Stage, StageScope, Tracer, harmless
from clef_judge.clef._judge import DecisionJudge
from clef_judge.clef._reply import read_decision
from clef_judge.clef._request import Request

__all__ = [
    "Assessment",
    "Case",
    "DecisionJudge",
    "DraftLike",
    "Evidence",
    "Facts",
    "Flow",
    "History",
    "Meter",
    "Pack",
    "Prompt",
    "Request",
    "Ruling",
    "RunRecord",
    "Stage",
    "StageScope",
    "Step",
    "Tracer",
    "Turn",
    "WriterFlow",
    "adrive",
    "check_flow",
    "describe_failure",
    "drive",
    "fail_flow",
    "find_markers",
    "freeze",
    "harmless",
    "langsmith_trace",
    "may_quote_a_reply",
    "quote",
    "read_decision",
    "require",
    "require_release",
    "run_flow",
    "screen",
    "without_text",
]
