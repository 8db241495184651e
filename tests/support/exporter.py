"""A stand-in for DCGM's exporter: a real HTTP server that says what the test tells it to."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def metrics(uid, **values):
    labels = f'gpu="0",UUID="{uid}",modelName="NVIDIA A40",err_msg="off the bus, or worse"'
    return "".join(
        f"# TYPE DCGM_FI_DEV_{name} gauge\nDCGM_FI_DEV_{name}{{{labels}}} {value}\n"
        for name, value in values.items()
    )


@contextmanager
def running_exporter():
    """Set `reply` to text or bytes, to a status, or to None for silence."""
    closing = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            reply = server.reply
            if reply is None:
                closing.wait()
                return
            self.send_response(reply if isinstance(reply, int) else 200)
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(reply if isinstance(reply, bytes) else str(reply).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.reply, server.url = "", f"http://127.0.0.1:{server.server_port}/metrics"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            closing.set()
            server.shutdown()
