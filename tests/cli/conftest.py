from types import SimpleNamespace

import pytest

from clef_judge.cli import main


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Runs the command as its script does, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["clef-judge", *map(str, arguments)])
        with pytest.raises(SystemExit) as exited:
            main()
        printed = capsys.readouterr()
        return SimpleNamespace(code=exited.value.code, out=printed.out, err=printed.err)

    return run
