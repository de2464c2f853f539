from llama_index_clef._tool_numbers import in_citations, shifted


def test_renumbering_changes_citations_and_nothing_that_only_looks_like_one():
    text = "Use a[1] or `b [1]`, see [1](https://example.com) [%s]."
    assert shifted(text % "1, 2", in_citations, count=2, offset=3) == text % "4, 5"
