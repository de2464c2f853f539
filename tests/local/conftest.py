import pytest

from clef_judge import Gate, LocalJudge


@pytest.fixture(scope="session")
def judge():
    return LocalJudge()


@pytest.fixture(scope="session")
def gate(judge):
    return Gate(judge, release="unqualified", repair="prune", deadline=300)
