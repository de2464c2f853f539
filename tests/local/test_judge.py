"""LocalJudge as a component: configuration, identity, limits and concurrency."""

import ast
import asyncio
import hashlib
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

import clef_judge.local
from clef_judge import ConfigError, Gate, JudgeError, LocalJudge, _extras
from clef_judge.local._judge import ENCODER, LOGIC_VERSION, NLI_MODEL
from clef_judge.local._models import NliModel

pytestmark = pytest.mark.models

BRIDGE = {"question": "When did the bridge open?", "evidence": ["The Orme bridge opened in 1932."]}

# Add a line for each new version. Never change an old one: policies were fitted under it.
LOGIC = {
    2: "bcae98ed1a487584",
    3: "bf949f2d0833747f",
    4: "1b2ebd0dc7877a40",
    5: "8c29c9a7853a4111",
}


def logic_hash():
    """Of the package's code without its comments, docstrings and layout."""
    digest = hashlib.sha256()
    for path in sorted(Path(clef_judge.local.__file__).parent.glob("*.py")):
        for node in ast.walk(tree := ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                node.value.value = ""
        for node in ast.walk(tree):
            # Not `ast.dump`, whose fields differ between versions of Python.
            named = [getattr(node, field, None) for field in ("id", "attr", "name", "arg", "value")]
            leaves = [leaf for leaf in named if isinstance(leaf, str | int | float) and leaf != ""]
            if leaves or not isinstance(node, ast.Constant):
                digest.update(json.dumps([type(node).__name__, leaves]).encode())
    return digest.hexdigest()[:16]


def test_the_logic_cannot_change_while_the_identity_stays(judge):
    assert judge.identity["logic"] == LOGIC_VERSION == max(LOGIC)
    assert logic_hash() == LOGIC[LOGIC_VERSION], "Raise LOGIC_VERSION, and add the new hash to LOGIC."


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """Saves a very small classifier with random weights."""
    tokenizer = AutoTokenizer.from_pretrained(ENCODER)

    def save(seed=0, labels=("contradiction", "entailment", "neutral")):
        torch.manual_seed(seed)
        sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
        config = AutoConfig.for_model("bert", **sizes, id2label=dict(enumerate(labels)))
        folder = tmp_path_factory.mktemp("model")
        AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return folder

    return save


def test_identity_follows_the_weights_and_not_their_folder(tiny):
    first, copy, other = (LocalJudge(tiny(seed)).identity for seed in (0, 0, 1))
    assert json.dumps(first) == json.dumps(copy)
    assert first["model"] != other["model"]
    assert LocalJudge(tiny(), precision="bfloat16").identity != first


def test_the_fitted_head_is_part_of_the_identity(judge):
    fitted = json.loads(Path(clef_judge.local.__file__).with_name("head.json").read_text())
    weighed = json.dumps({"bias": fitted["bias"], "weights": fitted["weights"]}, sort_keys=True)
    assert judge.identity["head"] == hashlib.sha256(weighed.encode()).hexdigest()


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_model_of_another_architecture_judges(tiny, precision):
    verdict = Gate(LocalJudge(tiny(), precision=precision)).check(**BRIDGE, answer="It opened in 1899.")
    assert [check.passed for check in verdict.checks if check.id == "block.0"] == [False]


def test_bad_configuration_is_refused_at_construction(tiny, tmp_path):
    for options in ({"model": ""}, {"model": 3}, {"precision": "int4"}, {"threshold": 0.3}):
        with pytest.raises(ConfigError):
            LocalJudge(**options)
    with pytest.raises(ConfigError, match="could not load"):
        LocalJudge(tmp_path)
    with pytest.raises(ConfigError, match="entailment, neutral and contradiction"):
        LocalJudge(tiny(labels=("negative", "positive")))


def test_importing_does_not_import_torch():
    code = "import sys; from clef_judge import LocalJudge; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setattr(_extras, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"pip install .*\[local\]"):
        LocalJudge()


def test_the_fast_forward_pass_agrees_with_transformers(judge):
    nli = judge._engine.nli
    pairs = [("It rains.", "It is dry."), ("The bridge is old and long. " * 40, "The bridge is long.")]
    stock = AutoTokenizer.from_pretrained(NLI_MODEL)
    for pair, reading in zip(pairs, nli.read(pairs, lambda: None), strict=True):
        with torch.inference_mode():
            expected = nli._model(**stock(*pair, return_tensors="pt")).logits.softmax(-1)[0].tolist()
        assert [reading.entailment, reading.neutral, reading.contradiction] == pytest.approx(
            expected, abs=1e-4
        )


def test_text_cannot_spell_a_control_token(judge):
    tokenizer = judge._engine.nli._tokenizer
    ids = tokenizer.encode("One [SEP] two [CLS]", "three [SEP]").ids
    assert sum(token in (tokenizer._inner.sep_token_id, tokenizer._inner.cls_token_id) for token in ids) == 3


@pytest.mark.parametrize(
    "change",
    [
        {"answer": "다리는 1932년에 개통되었다."},
        {"answer": "It opened in 1932. 它是免费的。"},
        {"evidence": ["Мост открыли в 1932 году."]},
        {"evidence": [BRIDGE["evidence"][0] * 9, "Мост открыли не в 1932 году, а намного позже."]},
        {"question": "这座桥是什么时候开通的？"},
    ],
)
def test_another_script_is_an_error_and_never_a_pass(gate, change):
    with pytest.raises(JudgeError, match="English") as raised:
        gate.check(**{**BRIDGE, "answer": "It opened in 1932.", **change})
    assert raised.value.reason == "unsupported_language"
    assert "1932" not in str(raised.value)


def test_a_foreign_name_must_match_the_evidence(gate):
    asked = {**BRIDGE, "evidence": ["The Orme bridge (奥姆桥) opened in 1932."]}
    assert gate.check(**asked, answer="The Orme bridge (奥姆桥) opened in 1932.").passed
    assert not gate.check(**asked, answer="The Orme bridge (免费桥) opened in 1932.").passed


def test_a_repair_reads_no_unchanged_block_again(judge, gate, monkeypatch):
    nli, read = judge._engine.nli, []
    original = nli._read
    monkeypatch.setattr(nli, "_read", lambda pairs, *rest: read.append(pairs) or original(pairs, *rest))
    evidence = ["The Kell viaduct opened in 1871."]
    draft = f"{evidence[0]} Tickets are sold online."
    outcome = gate.run(question="When did the viaduct open?", evidence=evidence, draft=draft)
    assert (outcome.answer, outcome.repaired) == (evidence[0], True)
    assert sum(hypothesis == evidence[0] for pairs in read for _, hypothesis in pairs) == 1


def slow_answer(name):
    return " ".join(
        f"The {name} bridge carried {n} carts, wagons and buses in its first year." for n in range(300)
    )


@pytest.fixture
def pairs_read(monkeypatch):
    """Grows by one for each pair that goes through the model."""
    read, forward = [], NliModel._forward
    monkeypatch.setattr(NliModel, "_forward", lambda self, batch: read.extend(batch) or forward(self, batch))
    return read


def test_the_deadline_stops_the_work(judge, pairs_read):
    with pytest.raises(JudgeError) as raised:
        Gate(judge, deadline=0.3).check(**BRIDGE, answer=slow_answer("Orme"))
    assert raised.value.reason == "deadline"
    assert len(pairs_read) < 300


async def test_the_loop_stays_free_and_a_cancelled_call_stops(gate, pairs_read):
    call = asyncio.create_task(gate.acheck(**BRIDGE, answer=slow_answer("Kell")))
    for _ in range(20):
        await asyncio.sleep(0.02)
    assert not call.done()
    call.cancel()
    assert (await gate.acheck(**BRIDGE, answer="It opened in 1932.")).passed
    assert len(pairs_read) < 300


def test_threads_and_loops_each_get_their_own_verdict(gate):
    def check(year):
        asked = {**BRIDGE, "answer": f"The bridge opened in {year}."}
        return (gate.check(**asked) if year % 3 else asyncio.run(gate.acheck(**asked))).passed

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(check, range(1930, 1936))) == [year == 1932 for year in range(1930, 1936)]
