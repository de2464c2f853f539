import copy
import os
import socket
import stat
import subprocess
import sys
import threading
import traceback
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from sqlalchemy import make_url

from clef_judge import Budget, ConfigError, Gate, StoreError
from clef_judge.store import Store
from clef_judge.store._backend import Backend
from clef_judge.testing import FakeJudge
from tests.store.helpers import BAD, GOOD, ask, connect, gate_on, sql


def test_nothing_is_written_without_a_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CLEF_STORE", "sqlite:///runs.db")
    assert ask(gate_on(None, budget=Budget(tokens=999))).status == "released"
    assert not list(tmp_path.iterdir())


def test_a_new_file_and_its_side_files_are_private(sqlite_url, tmp_path):
    earlier = os.umask(0)
    try:
        with Store(sqlite_url) as store:
            ask(gate_on(store))
            modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}
    finally:
        os.umask(earlier)
    assert modes == {"runs.db": 0o600, "runs.db-wal": 0o600, "runs.db-shm": 0o600}


def test_an_applications_own_database_keeps_its_mode_and_journal(sqlite_url, tmp_path):
    sql(sqlite_url, "CREATE TABLE orders (id)")
    (tmp_path / "runs.db").chmod(0o660)
    with Store(sqlite_url) as store:
        assert ask(gate_on(store)).status == "released"
    assert stat.S_IMODE((tmp_path / "runs.db").stat().st_mode) == 0o660
    assert sql(sqlite_url, "PRAGMA journal_mode") == [("delete",)]


def test_a_relative_path_stays_put(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Store("sqlite:///runs.db") as store:
        store.close()
        monkeypatch.chdir(tmp_path.parent)
        ask(gate_on(store))
    assert sql(f"sqlite:///{tmp_path}/runs.db", "SELECT count(*) FROM clef_runs") == [(1,)]


def test_a_missing_folder_or_a_file_of_another_kind_is_refused_at_construction(tmp_path):
    with pytest.raises(StoreError, match="No such file or directory"):
        gate_on(f"sqlite:///{tmp_path}/absent/runs.db")
    (tmp_path / "notes.txt").write_text("Not a database. " * 20)
    with pytest.raises(StoreError, match="not a database"):
        gate_on(f"sqlite:///{tmp_path}/notes.txt")
    assert (tmp_path / "notes.txt").read_text() == "Not a database. " * 20


def test_without_create_no_table_is_made(url):
    sql(url, "CREATE TABLE orders (id integer)")
    for _ in range(2):
        with pytest.raises(StoreError, match="not a clef-judge store"):
            Store(url, create=False)


@pytest.mark.parametrize(
    "url",
    [
        "runs.db",
        "",
        5,
        Path("runs.db"),
        "sqlite://",
        "sqlite://runs.db",
        "sqlite:///runs.db?mode=memory",
        "mysql://clef:hunter2@127.0.0.1/db",
        "postgresql://clef:hunter2/db",
        "postgresql://clef:x@hunter2@127.0.0.1/db",
        "postgresql://clef@/db?host=127.0.0.1&port=hunter2",
        "host=127.0.0.1 password=hunter2",
    ],
)
def test_a_bad_url_is_refused_without_being_repeated(url):
    with pytest.raises(ConfigError) as caught:
        gate_on(url)
    assert "hunter2" not in str(caught.value)
    assert caught.value.__context__ is None


@pytest.mark.parametrize("timeout", [0, -1, float("inf"), None, "5"])
def test_a_bad_timeout_is_refused(sqlite_url, timeout):
    with pytest.raises(ConfigError, match="timeout"):
        Store(sqlite_url, timeout=timeout)


@pytest.mark.parametrize("form", ["clef:{0}@127.0.0.1:{1}/db", "clef@127.0.0.1:{1}/db?password={0}"])
def test_a_refused_connection_names_the_server_but_not_the_password(form, caplog):
    password = uuid.uuid4().hex
    with socket.socket() as closed, caplog.at_level("DEBUG"), caplog.at_level("DEBUG", "psycopg"):
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(StoreError, match=r"127\.0\.0\.1.*refused") as caught:
            Store("postgresql://" + form.format(password, closed.getsockname()[1]))
    assert password not in "".join(traceback.format_exception(caught.value)) + caplog.text


def test_a_wrong_password_is_explained_but_not_shown(postgres_url):
    with pytest.raises(StoreError, match="password authentication failed") as caught:
        Store(make_url(postgres_url).set(password="hunter2").render_as_string(hide_password=False))
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("scheme", ["postgresql", "postgres", "postgresql+psycopg", "postgresql+psycopg2"])
def test_every_spelling_of_postgresql_connects_and_hides_its_password(postgres_url, scheme):
    with Store(postgres_url.replace("postgresql", scheme, 1)) as store:
        assert store.count() == 0
        assert make_url(postgres_url).password not in repr(store) + repr(gate_on(store)._settings)
        assert copy.deepcopy(store) is store


def test_a_role_that_cannot_create_tables_can_record(postgres_url):
    Store(postgres_url).close()
    role = f"app_{uuid.uuid4().hex}"
    [(schema,)] = sql(postgres_url, "SELECT current_schema()")
    sql(postgres_url, f"CREATE ROLE {role} LOGIN PASSWORD 'test'")
    try:
        sql(postgres_url, f"GRANT USAGE ON SCHEMA {schema} TO {role}")
        sql(postgres_url, f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {schema} TO {role}")
        with Store(make_url(postgres_url).set(username=role, password="test")) as store:
            assert ask(gate_on(store, budget=Budget(tokens=999))).status == "released"
    finally:
        sql(postgres_url, f"DROP OWNED BY {role}; DROP ROLE {role}")


def test_a_newer_schema_is_refused(store, url):
    sql(url, "UPDATE clef_schema SET version = 999")
    with pytest.raises(StoreError, match=r"schema version 999.*Upgrade clef-judge"):
        gate_on(url)


def test_a_version_1_store_still_opens(url):
    """The fixture is what release 0.1.0 wrote. Never regenerate it."""
    script = (Path(__file__).parent / "version_1.sql").read_text()
    with connect(url) as connection:
        if url.startswith("sqlite"):
            connection.executescript(script)
        else:
            connection.execute(script.replace("DATETIME", "timestamptz").replace("DOUBLE", "float8"))

    with Store(url) as store:
        refused, repaired = store.latest()
        assert (refused.pack, refused.outcome.reason) == (None, "invalid_input")
        assert [one.draft for one in repaired.rounds] == [BAD, f"{GOOD} [1]"]
        assert [one.verdict.checks[0].label for one in repaired.rounds] == ["contradicted", "supported"]
        assert repaired.pack.history == (("user", "Grüße \x00"),)
        assert (repaired.outcome.citations[0].id, repaired.usage.input_tokens) == ("returns", 200)
        assert list(store.sample(9)) == [repaired]

        # Those runs spent 200 tokens.
        gate = Gate(FakeJudge(tokens=100), release="unqualified", store=store, budget=Budget(tokens=300))
        assert [ask(gate).reason for _ in range(2)] == ["passed", "budget_exhausted"]
        assert store.count() == 4


@pytest.mark.parametrize(
    ("module", "url"), [("sqlalchemy", "sqlite:///:memory:"), ("psycopg", "postgresql://127.0.0.1:1/db")]
)
def test_a_missing_extra_names_its_install_command(module, url):
    program = (
        f"import sys; sys.modules[{module!r}] = None\n"
        "from clef_judge import Gate; from clef_judge.testing import FakeJudge\n"
        f"Gate(FakeJudge(), store={url!r})"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert 'pip install ".[store]"' in result.stderr.splitlines()[-1]


def test_openers_that_all_find_no_tables_create_them_once(url, monkeypatch):
    together, read = threading.Barrier(6, timeout=120), Backend.read

    def read_then_wait_for_the_others(backend, action):
        found = read(backend, action)
        together.wait()
        return found

    monkeypatch.setattr(Backend, "read", read_then_wait_for_the_others)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: Store(url).close(), range(6)))
    assert sql(url, "SELECT version FROM clef_schema") == [(1,)]
