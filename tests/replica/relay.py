"""Stands between ckptctl and the server, so that a test can spoil or delay any request."""

import http.client
import http.server
import socket
import ssl
import threading


class Request(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = 0

    def handle_any(self):
        length = int(self.headers.get("Content-Length", 0))
        self.body = self.rfile.read(length)
        self.is_answered = False
        if len(self.body) < length:
            return self.hang_up()
        self.server.requests.append((self.command, self.path))
        self.server.meddle(self)
        if not self.is_answered:
            self.answer(*self.forward())

    do_GET = do_PUT = do_DELETE = handle_any

    def forward(self):
        connection = self.begin_forwarding(len(self.body))
        try:
            answer = connection.getresponse()
            tag = answer.getheader("ETag")
            return answer.status, answer.read(), {"ETag": tag} if tag else {}
        finally:
            connection.close()

    def begin_forwarding(self, length):
        """Sends only so much of the body, and returns the connection."""
        connection = http.client.HTTPConnection("127.0.0.1", self.server.target, timeout=60)
        connection.request(self.command, self.path, self.body[:length], dict(self.headers))
        return connection

    def answer(self, status, body=b"", headers=None):
        self.is_answered = True
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def hang_up(self):
        self.is_answered = self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)

    def puts(self, ending):
        return self.command == "PUT" and self.path.endswith(ending)

    def log_message(self, *arguments):
        pass


class Relay(http.server.ThreadingHTTPServer):
    def __init__(self, target, certificate=None):
        super().__init__(("127.0.0.1", 0), Request)
        self.target, self.port, self.requests = target, self.server_address[1], []
        self.meddle = lambda request: None
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, request, client_address):
        """Clients are killed all the time. Whatever else fails here shows as a hang-up."""

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()
