"""deploy/kubernetes on a real kube-apiserver. There is no kubelet, so no pod runs: the tests start
the programs themselves, with the pods' arguments and service account."""

import json
import re
import subprocess

import pytest
from peers import Servers, is_listening, output, program
from seaweed import free_ports

from harness import ROOT, slow, wait_until, write_files

pytestmark = slow
ACCOUNT = "/run/secrets/kubernetes.io/serviceaccount"


class Cluster(Servers):
    def start_server(self):
        self.port, store, peer = free_ports(3)
        etcd = [
            f"--{name}-client-urls=http://127.0.0.1:{store}" for name in ["listen", "advertise"]
        ]
        etcd += [f"--listen-peer-urls=http://127.0.0.1:{peer}"]
        self.start("etcd", program("deploy/bin/etcd"), *etcd, ready=lambda: is_listening(store))
        output("openssl", "genrsa", "-out", self.folder / "key")
        write_files(self.folder, {"tokens": "madeUpToken,admin,1,system:masters\n"})
        flags = {
            "etcd-servers": f"http://127.0.0.1:{store}",
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "secure-port": self.port,
            "cert-dir": "certificates",
            "token-auth-file": "tokens",
            "authorization-mode": "RBAC",
            "service-account-key-file": "key",
            "service-account-signing-key-file": "key",
            "service-account-issuer": "https://127.0.0.1",
            "service-cluster-ip-range": "10.0.0.0/24",
        }
        self.authority = self.folder / "certificates/apiserver.crt"
        self.command = [program("deploy/bin/kubectl"), f"--server=https://127.0.0.1:{self.port}"]
        self.command += [f"--certificate-authority={self.authority}", "--token=madeUpToken"]
        self.command += ["--kubeconfig=/dev/null", f"--cache-dir={self.folder}", "--namespace=farm"]

        def ready():
            return (
                subprocess.run(
                    [*self.command, "get", "--raw=/readyz"], capture_output=True
                ).returncode
                == 0
            )

        words = [f"--{name}={value}" for name, value in flags.items()]
        self.start("apiserver", program("deploy/bin/kube-apiserver"), *words, ready=ready)

    def kubectl(self, *args, input=None):
        return output(*self.command, "--warnings-as-errors", *args, input=input)

    def get(self, name):
        return json.loads(self.kubectl("get", name, "--output=json"))

    def replicas(self):
        return self.get("deployment/wheelfarm-worker")["spec"]["replicas"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("kubernetes")) as cluster:
        cluster.start_server()
        cluster.kubectl("create", "namespace", "farm")
        cluster.kubectl("create", "serviceaccount", "default")
        cluster.kubectl("apply", "--validate=strict", "--kustomize", ROOT / "deploy/kubernetes")
        yield cluster


def container_of(cluster, name):
    return cluster.get(name)["spec"]["template"]["spec"]["containers"][0]


def start_coordinator(cluster, farm, *flags):
    token = cluster.kubectl("create", "token", "wheelfarm")
    files = {"token": token, "namespace": "farm", "ca.crt": cluster.authority.read_text()}
    account = write_files(farm.root / "account", files)
    launcher = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/run", "--bind", account, ACCOUNT]
    farm.env |= {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": cluster.port}
    args = container_of(cluster, "statefulset/wheelfarm")["args"]
    args = [re.sub("=tls:.*", f"=tls:127.0.0.1:{free_ports(1)[0]}", arg) for arg in args]
    launcher += ["--die-with-parent"]
    farm.start_coordinator(*args, "--lease-ms=1000", *flags, launcher=launcher)


def start_compiles(farm, count):
    write_files(farm.work, {f"{i}.c": f"int a{i};\n" for i in range(count)})
    return farm.spawn("farmctl", "run", "sh", "-c", "for f in *.c; do cc -c $f & done; wait")


@pytest.mark.parametrize("name", ["deployment/wheelfarm-worker", "deployment/wheelfarm-gpu"])
def test_the_workers_pods_would_be_admitted_and_their_flags_taken(cluster, farm, name):
    template = cluster.get(name)["spec"]["template"]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "one"}, "spec": template["spec"]}
    cluster.kubectl("create", "--dry-run=server", "--filename=-", input=json.dumps(pod))
    assert template["spec"]["hostUsers"] is False
    container = container_of(cluster, name)
    assert container["securityContext"]["procMount"] == "Unmasked"
    assert farm.spawn(*container["command"], *container["args"], "--help").wait() == 0


def test_the_workers_follow_the_queue(cluster, farm):
    start_coordinator(cluster, farm, "--hire-idle=2", "--hire-limit=3")
    wait_until(lambda: cluster.replicas() == 0, "the idle worker to go", pause=0.2)
    children = [start_compiles(farm, 12)]
    wait_until(lambda: cluster.replicas() == 2, "a worker for every eight steps", pause=0.2)
    children.append(start_compiles(farm, 60))
    wait_until(lambda: cluster.replicas() == 3, "the limit", pause=0.2)
    farm.start_worker("--name", "wheelfarm-worker-abc/joined")
    assert [child.wait() for child in children] == [0, 0]
    wait_until(lambda: cluster.replicas() == 0, "the idle workers to go", pause=0.2)
    log = (farm.root / "coordinator.log").read_text()
    assert "warning" not in log and " to 4" not in log


def test_the_account_may_scale_nothing_else(cluster, farm):
    start_coordinator(cluster, farm, "--hire=kubernetes:wheelfarm-gpu")
    log = farm.root / "coordinator.log"
    wait_until(lambda: "forbidden" in log.read_text(), "the refusal")
    assert "--hire" in log.read_text()
    assert cluster.get("deployment/wheelfarm-gpu")["spec"]["replicas"] == 1
