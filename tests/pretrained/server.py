"""A file server on loopback, which also answers as the Hugging Face hub does, and can misbehave."""

import hashlib
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}  # by path
        self.sent = []  # the path and the first byte of each GET
        self.limits = []  # for the next answers: the bytes after which each breaks off
        self.takes_ranges = True
        self.is_awake = threading.Event()  # while it is clear, an answer stalls before its start or at its limit
        self.is_awake.set()

    def publish(self, repository, folder):
        self.files |= {f"/{repository}/resolve/main/{file.name}": file.read_bytes() for file in folder.iterdir()}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_HEAD(self):
        self.server.is_awake.wait()
        self._start()

    def do_GET(self):
        content, start = self._start()
        self.server.sent.append((self.path, start))
        self.wfile.write(content[start:][: self.server.limits.pop(0) if self.server.limits else None])
        self.server.is_awake.wait()

    def _start(self):
        content = self.server.files.get(re.sub(r"\?.*", "", self.path))
        tag = f'"{hashlib.sha1(content or b"").hexdigest()}"'
        asked = re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", ""))
        start = int(asked[1]) if asked and self.server.takes_ranges and self.headers["If-Range"] == tag else 0
        if content is None or (start and start >= len(content)):
            self.send_error(404 if content is None else 416)
            return b"", 0
        self.send_response(206 if start else 200)
        self.send_header("ETag", tag)
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("Content-Length", str(len(content) - start))
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.end_headers()
        return content, start


@contextmanager
def serving():
    with Server() as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.is_awake.set()
            server.shutdown()
            thread.join()
