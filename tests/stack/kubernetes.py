"""Kubernetes' control plane: etcd, the API server and the controllers. With no node, no container runs."""

import json
import secrets
import ssl
import urllib.request
from contextlib import ExitStack

from tests.stack.certificates import Certificates
from tests.stack.process import Process, Server, free_port
from tests.stack.programs import from_conda_forge


class _Etcd(Server):
    def command(self):
        own, peer = f"http://{self.address}", f"http://127.0.0.1:{free_port()}"
        return [
            from_conda_forge("etcd"),
            *(f"--{flag}-client-urls={own}" for flag in ("listen", "advertise")),
            *(f"--{flag}-peer-urls={peer}" for flag in ("listen", "initial-advertise")),
            f"--initial-cluster=default={peer}",
        ]

    def is_ready(self):
        return _answers(f"http://{self.address}/health")


class Kubernetes(Server):
    """Clients connect with the file `kubeconfig`."""

    def __init__(self):
        super().__init__()
        self._others, self._token = ExitStack(), secrets.token_hex()
        self._certificates = Certificates(self.directory)
        self.kubeconfig = self.directory / "kubeconfig"
        cluster = {"server": f"https://{self.address}", "certificate-authority": str(self._certificates.ca)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self._token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps(config))
        (self.directory / "tokens.csv").write_text(f"{self._token},test,test,system:masters\n")

    def start(self):
        self._etcd = self._others.enter_context(_Etcd())
        super().start()
        command = [
            from_conda_forge("kubernetes-server", "kube-controller-manager"),
            f"--kubeconfig={self.kubeconfig}",
            "--controllers=deployment-controller,replicaset-controller,serviceaccount-controller",
            "--leader-elect=false",
            "--secure-port=0",
        ]
        with (self.directory / "controllers.log").open("ab") as log:
            controllers = self._others.enter_context(Process(command, stdout=log, stderr=log))
        self._others.callback(controllers.kill)
        return self

    def command(self):
        certificate, key = self._certificates.certificate, self._certificates.key
        return [
            from_conda_forge("kubernetes-server", "kube-apiserver"),
            f"--etcd-servers=http://{self._etcd.address}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            f"--tls-cert-file={certificate}",
            f"--tls-private-key-file={key}",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            f"--service-account-issuer=https://{self.address}",
            f"--service-account-key-file={certificate}",
            f"--service-account-signing-key-file={key}",
            "--service-cluster-ip-range=10.0.0.0/24",
        ]

    def is_ready(self):
        headers = {"Authorization": f"Bearer {self._token}"}
        request = urllib.request.Request(f"https://{self.address}/readyz", headers=headers)
        return _answers(request, ssl.create_default_context(cafile=self._certificates.ca))

    def close(self):
        super().close()
        self._others.close()


def _answers(request, tls=None):
    try:
        with urllib.request.urlopen(request, timeout=5, context=tls):
            return True
    except OSError:
        return False
