"""A reverse proxy on loopback that serves one server under a path prefix, as docs/server.md has nginx do."""

import http.client
import threading
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PREFIX = "/tools/layersmith"


class _Forwarder(BaseHTTPRequestHandler):
    def forward(self):
        self.server.request_lines.append(self.requestline)
        if not self.path.startswith(f"{PREFIX}/"):
            return self.send_error(404)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with closing(http.client.HTTPConnection(self.server.upstream)) as upstream, suppress(ConnectionError):
            upstream.request(self.command, self.path.removeprefix(PREFIX), body or None, dict(self.headers))
            reply = upstream.getresponse()
            self.send_response_only(reply.status)
            for name, value in reply.getheaders():
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            while chunk := reply.read1():
                self.wfile.write(chunk)
        return None

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward

    def log_message(self, *_):
        pass


@contextmanager
def proxied(server):
    """Gives the proxy, with its `url` and the `request_lines` that its log would hold."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Forwarder) as proxy:
        proxy.upstream = server.url.removeprefix("http://")
        proxy.url = f"http://127.0.0.1:{proxy.server_port}{PREFIX}"
        proxy.request_lines = []
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
