"""Errors for optional dependencies that name the install command."""

from importlib.util import find_spec


def require(extra: str, *modules: str) -> None:
    """Raise `ImportError` unless every top-level module in `modules` is installed."""
    for module in modules:
        if find_spec(module) is None:
            raise ImportError(
                f"This feature needs {module}, which is not installed. "
                f'In a clone of clef-judge, run: pip install ".[{extra}]"',
                name=module,
            )
