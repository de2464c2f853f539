"""Usage: python -m fuzz blocks|replies [libFuzzer options]. Needs `pip install atheris`."""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["clef_judge", "markdown_it", "fuzz"]):
    import markdown_it  # noqa: F401 (the gate imports it late, which would leave it uninstrumented)

    from fuzz import targets

name = sys.argv.pop(1)
corpus = Path(tempfile.mkdtemp(prefix="clef-fuzz-"))
for number, seed in enumerate(targets.SEEDS[name]):
    (corpus / str(number)).write_bytes(seed)
atheris.Setup([*sys.argv, f"-artifact_prefix={corpus}/", str(corpus)], getattr(targets, name))
atheris.Fuzz()
