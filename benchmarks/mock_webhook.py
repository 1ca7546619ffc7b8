"""A loopback HTTP server that mocks an alert channel's webhook."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


@contextmanager
def serve_mock_webhook(handle_message):
    """Yield the `host:port` of a server that calls `handle_message` with the JSON body of each POST request.

    The server reports success if `handle_message` returns True. Otherwise it closes the connection without a response.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            payload = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if handle_message(payload):
                self.send_response(200)
                self.end_headers()
                self.wfile.write(b'{"errcode": 0}')

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
