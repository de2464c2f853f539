import json
import os
import uuid
from pathlib import Path

import psycopg
import pytest
from hypothesis import settings
from sqlalchemy import make_url

from clef_judge.testing import SystemOneServer

# Before any library reads them: no test reports to a service or sees a developer's credentials.
os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false", HF_HUB_DISABLE_TELEMETRY="1")
for name in list(os.environ):
    if name.startswith(("CLOUDFLARE_", "CF_", "CLEF_API")) or name in ("AI_GATEWAY", "LANGSMITH_API_KEY"):
        del os.environ[name]
# A test that forgets its server finds a closed port, not Cloudflare.
os.environ["CLOUDFLARE_BASE_URL"] = "http://127.0.0.1:9/client/v4"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """Gives the path of a file in `../shared`, or skips the test if it is absent."""

    def find(name):
        if not (SHARED / name).exists():
            pytest.skip(f"../shared/{name} is absent; it is not ours to commit")
        return SHARED / name

    return find


@pytest.fixture(scope="session")
def report_rows(shared):
    with shared("data/ragtruth_qa_report.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


@pytest.fixture
def server():
    """A loopback System One server that rejects any block holding "1899"."""
    with SystemOneServer(reject=["1899"]) as running:
        yield running


@pytest.fixture
def hosted(server, monkeypatch):
    """The same server, standing in for Workers AI."""
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    return server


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
