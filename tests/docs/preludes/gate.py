"""The writer that docs/gate.md takes as given."""


def llm(prompt):
    return "It opened in 1932 [1]."
