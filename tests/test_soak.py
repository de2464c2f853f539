from benchmarks.soak import FAULTS, Soak
from clef_judge import Verdict


def test_faults_never_release_an_unverified_answer_or_leak(postgres_url):
    soak = Soak(seed=1)
    soak.run(400, postgres_url)
    assert soak.violations == []
    assert set(soak.faults) == {*FAULTS, "429 storm", "truncation", "store outage"}
    assert {"released", "abstained", "error: store_failed", "error: truncated"} <= set(soak.results)


def test_the_soak_notices_a_gate_that_passes_everything(postgres_url, monkeypatch):
    monkeypatch.setattr(Verdict, "passed", True)
    soak = Soak(seed=1)
    soak.run(50, postgres_url)
    assert any("unverified" in violation for violation in soak.violations)
