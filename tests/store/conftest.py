import os
import uuid

import psycopg
import pytest
from sqlalchemy import make_url

from clef_judge.store import Store


@pytest.fixture
def postgres_url():
    """The URL of an empty schema on the test server."""
    if not (server := os.environ.get("CLEF_TEST_POSTGRES_URL")):
        pytest.skip("CLEF_TEST_POSTGRES_URL is not set; `source .ci/postgres.sh` starts a server")
    schema = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE SCHEMA {schema}")
    url = make_url(server).update_query_dict({"options": f"-csearch_path={schema}"})
    yield url.render_as_string(hide_password=False)
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'runs.db'}"


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def store(url):
    with Store(url) as opened:
        yield opened
