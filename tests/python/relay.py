"""Stands between the client and a real server, and breaks their connections on cue."""

import collections
import contextlib
import http.server
import json
import threading
import urllib.error
import urllib.request
from typing import NamedTuple


class Cut(NamedTuple):
    """Passes on some events of a stream, and all of the next but its last line break."""

    events: int


class Answer(NamedTuple):
    """Answers in the server's place."""

    status: int
    body: bytes = b""
    kind: str = "application/json"


class Hang:
    """Says nothing until the client leaves."""


class Relay(http.server.ThreadingHTTPServer):
    """`cues[path]` gives what happens to each request for that path in turn."""

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), Handler)
        self.upstream = upstream
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.cues = collections.defaultdict(lambda: iter(()))
        self.requests = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def begin(self, status, kind):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
        self.server.requests.append((self.path, body and json.loads(body)))
        cue = next(self.server.cues[self.path], None)
        with contextlib.suppress(ConnectionError):
            if isinstance(cue, Hang):
                self.rfile.read()
            elif isinstance(cue, Answer):
                self.begin(cue.status, cue.kind)
                self.wfile.write(cue.body)
            else:
                self.forward(body, cue.events if cue else -1)

    do_GET = do_POST

    def forward(self, body, events_left):
        headers = {name: self.headers.get(name, "") for name in ("Authorization", "Content-Type")}
        request = urllib.request.Request(self.server.upstream + self.path, body, headers)
        try:
            response = urllib.request.urlopen(request)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            self.begin(response.status, response.headers["Content-Type"])
            for line in response:
                if line == b"\n":
                    if events_left == 0:
                        return
                    events_left -= 1
                self.wfile.write(line)
