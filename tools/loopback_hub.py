"""As much of a model hub as the course asks of one, on loopback, with faults to switch on."""

import hashlib
import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MAIN = "a" * 40  # the commit that its main branch is at


class Hub(ThreadingHTTPServer):
    """Every model has the same `files`. A `fault` is "403", "silent" or "cut"."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Request)
        self.files: dict[str, bytes] = {}
        self.revisions = {"main": MAIN}
        self.fault = ""
        self.asked: list[str] = []
        self.closing = threading.Event()


class _Request(BaseHTTPRequestHandler):
    server: Hub

    def do_GET(self) -> None:
        hub, steps = self.server, self.path.partition("?")[0].split("/")
        hub.asked.append(self.path)
        if hub.fault == "silent":
            hub.closing.wait()
            return
        listing = steps[1] == "api"
        commit = hub.revisions.get(steps[-1] if listing else steps[-2])
        if hub.fault == "403" or not commit or not (listing or steps[-1] in hub.files):
            self.send_error(403 if hub.fault == "403" else 404)
            return
        about = {"id": "a/b", "sha": commit, "siblings": [{"rfilename": f} for f in hub.files]}
        body = json.dumps(about).encode() if listing else hub.files[steps[-1]]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("X-Repo-Commit", commit)
        self.end_headers()
        if self.command == "GET":
            cut = hub.fault == "cut" and steps[-1].endswith(".safetensors")
            self.wfile.write(body[: len(body) // 2] if cut else body)

    do_HEAD = do_GET

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def loopback_hub() -> Iterator[Hub]:
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.closing.set()
            hub.shutdown()
