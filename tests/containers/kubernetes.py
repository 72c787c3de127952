"""Kubernetes on one node, from its own programs. It enforces no network policy and provisions no volume."""

import json
import secrets
import shutil
from pathlib import Path

from tests.containers.machine import ADDRESS, Machine
from tests.deploy.tools import TREEFOLD
from tests.support.servers import eventually

NODE = "node"
PODS, SERVICES = "10.244.0.0/24", "10.96.0.0/24"
SOCKET = "/run/containerd/containerd.sock"
PAUSE = "localhost/pause:1"

# The kubelet insists on setting these. They are the real machine's too, so it gets plain files instead.
_KERNEL_SETTINGS = (
    "vm/overcommit_memory vm/panic_on_oom "
    "kernel/panic kernel/panic_on_oops kernel/keys/root_maxkeys kernel/keys/root_maxbytes"
)
_CONTAINERD = f"""
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE}"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "/var/lib/networks" }}
"""
_NETWORK = {
    "cniVersion": "0.4.0",
    "name": "pods",
    "type": "bridge",
    "isDefaultGateway": True,
    "ipam": {"type": "host-local", "subnet": PODS},
}
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": f"unix://{SOCKET}",
    "clusterDNS": [ADDRESS],
    "clusterDomain": "cluster.local",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    # The machine is shared: its cgroups, its swap and its disk are not the kubelet's to manage.
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failSwapOn": False,
    "evictionHard": {"nodefs.available": "0%"},
    "imageGCHighThresholdPercent": 100,
    "volumePluginDir": "/var/lib/plugins",
}


def start_kubernetes(machine: Machine, image: str) -> None:
    """`image` is one of Podman's, which the node then has too."""
    _start_control_plane(machine)
    _start_containerd(machine, image)
    eventually(lambda: machine.succeeds("kubectl", "get", "--raw=/readyz"), 120)

    for name in _KERNEL_SETTINGS.split():
        machine.run(
            "mount", "--bind", _write(machine, f"settings/{Path(name).name}", "0"), f"/proc/sys/{name}"
        )
    access = f"--kubeconfig={machine.env['KUBECONFIG']}"
    node = f"--hostname-override={NODE}"
    kubelet = _write(machine, "kubelet.json", json.dumps(_KUBELET))
    zone = f".:53 {{\n kubernetes cluster.local {{\n kubeconfig {machine.env['KUBECONFIG']} test\n }}\n}}"
    for name, *flags in (
        ("kube-controller-manager", access, "--leader-elect=false", "--secure-port=0"),
        ("kube-scheduler", access, "--leader-elect=false", "--secure-port=0"),
        ("kube-proxy", access, node, "--conntrack-max-per-core=0", "--masquerade-all"),
        ("kubelet", access, node, f"--node-ip={ADDRESS}", f"--config={kubelet}"),
        ("coredns", "-conf", _write(machine, "Corefile", zone)),
    ):
        machine.start(name, name, *flags)
    eventually(lambda: machine.succeeds("kubectl", "wait", "--for=condition=Ready", f"node/{NODE}"), 120)


def add_volume(machine: Machine, claim: str, mode: str, folder: Path) -> None:
    """A volume for the claim of that name. Being `local`, it is given to a pod's fsGroup as a disk is."""
    folder.mkdir(exist_ok=True)
    here = {"key": "kubernetes.io/hostname", "operator": "In", "values": [NODE]}
    spec = {
        "capacity": {"storage": "1Ti"},
        "accessModes": [mode],
        "claimRef": {"namespace": "default", "name": claim},
        "local": {"path": str(folder)},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
    }
    create(machine, "PersistentVolume", claim, spec)


def create(machine: Machine, kind: str, name: str, spec: dict) -> None:
    text = json.dumps({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
    machine.run("kubectl", "create", "--filename=-", input=text)


def _start_control_plane(machine: Machine) -> None:
    token, keys = secrets.token_hex(), machine.folder / "keys"
    machine.run(TREEFOLD, "certs", keys)  # Any key will do to sign the service accounts' tokens.
    machine.start("etcd", "etcd", "--data-dir=/run/etcd")
    machine.start(
        *("kube-apiserver", "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379"),
        *(f"--advertise-address={ADDRESS}", f"--service-cluster-ip-range={SERVICES}", f"--cert-dir={keys}"),
        f"--token-auth-file={_write(machine, 'tokens.csv', f'{token},admin,admin,system:masters')}",
        *(f"--service-account-key-file={keys}/tls.crt", f"--service-account-signing-key-file={keys}/tls.key"),
        *("--service-account-issuer=test", "--kubelet-preferred-address-types=InternalIP"),
    )
    cluster = {"server": f"https://{ADDRESS}:6443", "certificate-authority": f"{keys}/apiserver.crt"}
    access = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    machine.env["KUBECONFIG"] = str(_write(machine, "kubeconfig", json.dumps(access)))


def _start_containerd(machine: Machine, image: str) -> None:
    _write(machine, "var/lib/networks/pods.conf", json.dumps(_NETWORK))
    machine.start("containerd", "containerd", "--config", _write(machine, "containerd.toml", _CONTAINERD))
    recipe = _write(machine, "pause/Dockerfile", 'FROM scratch\nCOPY catatonit /\nCMD ["/catatonit", "-P"]')
    shutil.copy(shutil.which("catatonit"), recipe.parent)
    machine.run("podman", "build", "-t", PAUSE, recipe.parent)
    eventually(lambda: machine.has(SOCKET))
    for name in (PAUSE, image):
        machine.run("sh", "-c", f"podman save {name} | ctr --namespace k8s.io images import -")


def _write(machine: Machine, name: str, text: str) -> Path:
    path = machine.folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path
