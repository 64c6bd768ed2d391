"""A throwaway certificate authority."""

from tests.stack.programs import require, run


class Certificates:
    """`ca`, and a `certificate` for 127.0.0.1 with its `key`, which serves servers and clients alike."""

    def __init__(self, directory):
        self.ca = directory / "ca.pem"
        self.certificate = directory / "certificate.pem"
        self.key = directory / "key.pem"
        ca_key = directory / "ca-key.pem"
        new = [require("openssl"), "req", "-x509", "-nodes", "-days", "2"]
        new += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        authority = ["-subj", "/CN=test authority", "-addext", "keyUsage=critical,keyCertSign"]
        run([*new, *authority, "-keyout", ca_key, "-out", self.ca])
        leaf = ["-subj", "/CN=test", "-CA", self.ca, "-CAkey", ca_key]
        leaf += ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
        run([*new, *leaf, "-keyout", self.key, "-out", self.certificate])
