"""A loopback stand-in for the sites that samples are downloaded from."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Mirror(ThreadingHTTPServer):
    """Serves `files` by path. While `open` is clear, each reply stalls half way.

    Each of the next replies takes one of `faults`: a status, or `cut` to hang up half way.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.faults, self.ranges = {}, [], []
        self.takes_ranges = True
        self.open = threading.Event()
        self.open.set()
        self.env = {"LAYERSMITH_SAMPLES_URL": f"http://127.0.0.1:{self.server_port}", "no_proxy": "127.0.0.1"}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.open.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A cancelled download hangs up."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if (content := self.server.files.get(self.path)) is None:
            self.send_error(404)
            return
        self.server.ranges.append(asked := self.headers["Range"])
        fault = self.server.faults.pop(0) if self.server.faults else None
        if isinstance(fault, int):
            self.send_error(fault)
            return
        if asked and self.server.takes_ranges:
            start = int(asked.removeprefix("bytes=").removesuffix("-"))
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
            content = content[start:]
        else:
            self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2])
        self.server.open.wait()
        if not fault:
            self.wfile.write(content[len(content) // 2 :])

    def log_message(self, *_):
        pass
