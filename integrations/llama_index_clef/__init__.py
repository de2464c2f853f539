"""LlamaIndex adapters for clef-judge."""
