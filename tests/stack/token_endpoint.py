"""An OAuth 2 token endpoint for one client, over TLS, whose signed tokens a broker can verify."""

import base64
import json
import ssl
import time
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote_plus

from joserfc import jwt
from joserfc.jwk import RSAKey

from tests.stack.certificates import Certificates
from tests.stack.process import LoopbackHttp


class TokenEndpoint(LoopbackHttp):
    """`issued` lists each token with its request. `answer` is a status and a body to give in their place."""

    client_id = "monitor"
    secret = "oauth horse+battery:%41/é"
    audience = "kafka"

    def __init__(self, directory):
        super().__init__(_Issuer)
        self.certificates = Certificates(directory)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.certificates.certificate, self.certificates.key)
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"https://127.0.0.1:{self.server_port}/token"
        self.key = RSAKey.generate_key(2048, {"kid": "only", "use": "sig", "alg": "RS256"})
        self.public_keys = {"keys": [self.key.as_dict(private=False)]}
        self.issued, self.answer, self.lifetime = [], None, 300

    def grant(self, authorization, form):
        login = base64.b64decode(authorization.removeprefix("Basic ")).decode()
        if [*map(unquote_plus, login.split(":"))] != [self.client_id, self.secret]:
            return 401, {"error": "invalid_client", "error_description": f"{login} is unknown"}
        if form["grant_type"] != "client_credentials":
            return 400, {"error": "unsupported_grant_type"}
        now = int(time.time())
        claims = {"iss": self.url, "sub": self.client_id, "aud": form.get("audience", self.audience)}
        claims |= {"iat": now, "exp": now + 1 + self.lifetime}
        token = jwt.encode({"alg": "RS256", "kid": "only"}, claims, self.key)
        self.issued.append((token, form))
        return 200, {"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime}


class _Issuer(BaseHTTPRequestHandler):
    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        status, document = self.server.answer or self.server.grant(self.headers["Authorization"], form)
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Location", self.server.url)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
