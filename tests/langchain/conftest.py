import pytest


@pytest.fixture(autouse=True)
def no_swallowed_fault(caplog):
    """LangChain and the gate both log a handler's exception and go on, which would hide one of ours."""
    yield
    messages = [record.getMessage() for record in caplog.get_records("call")]
    assert [text for text in messages if "which was ignored" in text or text.startswith("Error in ")] == []
