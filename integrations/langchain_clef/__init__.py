"""LangChain adapters for clef-judge."""
