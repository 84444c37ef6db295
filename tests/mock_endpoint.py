"""An OpenAI-compatible endpoint on loopback, which does as a test tells it."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

UNSUPPORTED = {
    "max_tokens": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
    "temperature": "Unsupported value: 'temperature' does not support 0 with this model.",
    "logprobs": "Unsupported parameter: 'logprobs' is not supported with this model.",
}


@contextmanager
def endpoint(answer=str.upper, failures=(), unsupported=(), host=None):
    """Yields the server. `failures` come first: (status, headers, body), or seconds to stall.

    `answer` gives a text, or a text and more fields for its choice. A request that has one of the
    `unsupported` parameters is refused as OpenAI's reasoning models refuse it. A `host`, as in
    `tests/mock_hosts.py`, may give another reply to a request's body.
    """
    failures = list(failures)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.requests.append((time.monotonic(), self.path, self.headers, body))
            text = answer(body.get("prompt") or body["messages"][0]["content"])
            text, more = text if isinstance(text, tuple) else (text, {"finish_reason": "stop"})
            choice = {"text": text} if "prompt" in body else {"message": {"content": text}}
            choice |= more
            reply = failures.pop(0) if failures else (200, {}, json.dumps({"choices": [choice]}))
            for name in set(unsupported) & set(body):
                reply = 400, {}, json.dumps({"error": {"message": UNSUPPORTED[name]}})
            reply = (host and host(body)) or reply
            if isinstance(reply, float):
                time.sleep(reply)
                return
            status, headers, content = reply
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(content.encode())

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
