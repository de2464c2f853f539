"""A loopback stand-in for LangSmith, for the real client to talk to."""

import json
import threading
import uuid
from email.parser import BytesParser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import langsmith

from clef_judge._langsmith import feedback_queue


class LangSmithServer:
    """Use as a context manager; trace with `with server.tracing():`, then read `runs` and `feedback`."""

    project_id = str(uuid.uuid4())

    def __init__(self):
        self.accept_feedback = threading.Event()
        self.accept_feedback.set()
        self.status = 200
        self._parts = {"post": {}, "patch": {}}
        self._feedback = []
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        self.client = langsmith.Client(api_url=self.url, api_key="not-a-key")
        _ = self.client.info  # Asked now, or its thread might ask after the port has closed.
        return self

    def __exit__(self, *_):
        self.accept_feedback.set()
        self.flush()
        self._http.shutdown()
        self._http.server_close()

    def tracing(self):
        return langsmith.tracing_context(enabled=True, client=self.client, project_name="tests")

    def flush(self):
        self.client.flush()
        assert feedback_queue.flush(30)

    @property
    def runs(self):
        """Every run, in the order they started. A patch can arrive before its post."""
        self.client.flush()
        posts, patches = self._parts["post"], self._parts["patch"]
        runs = [
            post | {key: value for key, value in patches.get(run_id, {}).items() if value is not None}
            for run_id, post in posts.items()
        ]
        return sorted(runs, key=lambda run: run["dotted_order"])

    @property
    def feedback(self):
        self.flush()
        return self._feedback

    def run(self, name):
        (run,) = [run for run in self.runs if run["name"] == name]
        return run

    def children(self, parent):
        return [run for run in self.runs if run.get("parent_run_id") == parent["id"]]

    def _receive(self, path, content_type, body):
        if path == "/feedback":
            self.accept_feedback.wait(30)
            self._feedback.append(json.loads(body))
        elif path == "/runs/multipart":
            form = BytesParser().parsebytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body)
            for part in form.get_payload():
                operation, run_id, *field = part.get_param("name", header="content-disposition").split(".")
                value = json.loads(part.get_payload(decode=True))
                self._parts[operation].setdefault(run_id, {}).update({field[0]: value} if field else value)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        project = {"id": LangSmithServer.project_id, "tenant_id": str(uuid.uuid4()), "name": "tests"}
        is_project = urlsplit(self.path).path == "/sessions"
        self._reply(200, [project | {"reference_dataset_id": None}] if is_project else {})

    def do_POST(self):
        owner = self.server.owner
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if owner.status == 200:
            owner._receive(self.path, self.headers["Content-Type"], body)
        self._reply(owner.status, {})

    def _reply(self, status, payload):
        body = json.dumps(payload).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
