"""moto's S3 on loopback, behind a middleware that records requests and injects faults."""

import logging
import threading

import boto3
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

BUCKET = "musfa"
ERROR_RESPONSES = {
    "throttled": (503, "SlowDown"),
    "internal": (500, "InternalError"),
    "timeout": (400, "RequestTimeout"),
    "denied": (403, "AccessDenied"),
}
TRANSIENT_FAULTS = "throttled", "internal", "timeout", "truncated"


class S3Server:
    """`choose_fault(method, path)` returns None, "truncated", or a key of `ERROR_RESPONSES`."""

    def __init__(self):
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self.choose_fault = lambda method, path: None
        self.requests = []  # (method, path, fault)
        self._moto, self._lock = DomainDispatcherApplication(create_backend_app), threading.Lock()
        self._server = make_server("127.0.0.1", 0, self._handle_request, threaded=True)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        credentials = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
        self.environment = {name.upper(): value for name, value in credentials.items()}
        self.environment["AWS_ENDPOINT_URL"] = self.url
        self.client = boto3.client("s3", "us-east-1", endpoint_url=self.url, **credentials)
        self.client.create_bucket(Bucket=BUCKET)

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def _handle_request(self, environ, start_response):
        request = Request(environ)
        # moto is not thread-safe when one request reads an object that another replaces.
        with self._lock:
            fault = self.choose_fault(request.method, request.path)
            self.requests.append((request.method, request.path, fault))
            if fault in ERROR_RESPONSES:
                request.get_data()
                status, code = ERROR_RESPONSES[fault]
                response = Response(f"<Error><Code>{code}</Code></Error>", status)
            else:
                response = Response.from_app(self._moto, environ, buffered=True)
        if fault == "truncated":
            body = response.get_data()
            response.response = [body[: len(body) // 2]]
            response.content_length = len(body)
        return response(environ, start_response)
