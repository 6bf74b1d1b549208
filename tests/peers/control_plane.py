"""Runs plan.json on a real Kubernetes control plane on loopback, and prints what happened as JSON.

etcd, the API server, the Job controller, the scheduler and kubectl are real. There is no kubelet: the nodes are only
records, and this script runs each scheduled pod's command as a plain process, on the CPU, and reports how it ended.

usage: control_plane.py FER_AUDIT FOLDER_OF_KUBERNETES_PROGRAMS
"""

import base64
import contextlib
import json
import os
import pathlib
import secrets
import socket
import ssl
import subprocess
import sys
import time
import urllib.request

PROGRAM, PROGRAMS = sys.argv[1:]
PRE_EMPTED = 137
UNFINISHED = 4
STATE = pathlib.Path("../kubernetes").resolve()
TOKEN = secrets.token_hex()
NAMESPACE = "/api/v1/namespaces/audits"
ENVIRONMENT = {"PATH": f"{PROGRAMS}:/usr/bin:/bin", "HOME": str(STATE), "KUBECONFIG": str(STATE / "config")}


def free_ports(count):
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


API_PORT, ETCD_PORT, PEER_PORT = free_ports(3)
SERVER = f"https://127.0.0.1:{API_PORT}"


def api(method, path, body=None):
    context = ssl.create_default_context(cafile=STATE / "apiserver.crt")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))
    kind = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": kind}
    data = json.dumps(body).encode() if body else None
    with opener.open(urllib.request.Request(SERVER + path, data, headers, method=method), timeout=60) as response:
        return json.load(response)


def start(stack, *words):
    log = stack.enter_context(open(STATE / f"{words[0]}.log", "w"))
    process = stack.enter_context(subprocess.Popen(words, env=ENVIRONMENT, stdout=log, stderr=log))
    stack.callback(process.kill)


def eventually(action):
    deadline = time.monotonic() + 180
    while True:
        try:
            return action()
        except OSError:
            if time.monotonic() > deadline:
                sys.exit("\n".join(log.read_text()[-2000:] for log in STATE.glob("*.log")))
            time.sleep(0.3)


def start_control_plane(stack):
    STATE.mkdir()
    (STATE / "tokens").write_text(f"{TOKEN},admin,1,system:masters\n")
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "it", "cluster": {"server": SERVER, "certificate-authority": "apiserver.crt"}}],
        "users": [{"name": "it", "user": {"token": TOKEN}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "current-context": "it",
    }
    (STATE / "config").write_text(json.dumps(config))
    key = STATE / "accounts.pem"
    subprocess.run(["openssl", "ecparam", "-genkey", "-noout", "-name", "prime256v1", "-out", key], check=True)

    etcd = f"http://127.0.0.1:{ETCD_PORT}"
    peer = f"http://127.0.0.1:{PEER_PORT}"
    start(
        stack,
        "etcd",
        f"--data-dir={STATE}/etcd",
        f"--listen-client-urls={etcd}",
        f"--advertise-client-urls={etcd}",
        f"--listen-peer-urls={peer}",
        f"--initial-advertise-peer-urls={peer}",
        f"--initial-cluster=default={peer}",
    )
    start(
        stack,
        "kube-apiserver",
        f"--etcd-servers={etcd}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={API_PORT}",
        f"--cert-dir={STATE}",
        f"--token-auth-file={STATE}/tokens",
        "--authorization-mode=RBAC",
        f"--service-account-issuer={SERVER}",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        "--service-cluster-ip-range=10.0.0.0/24",
        # Only a kubelet would lift that taint.
        "--disable-admission-plugins=TaintNodesByCondition",
    )
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    eventually(lambda: api("POST", "/api/v1/namespaces", {"metadata": {"name": "audits", "labels": labels}}))
    api("POST", f"{NAMESPACE}/serviceaccounts", {"metadata": {"name": "default"}})
    alone = [f"--kubeconfig={STATE}/config", "--secure-port=0", "--leader-elect=false"]
    controllers = ["--controllers=job,garbagecollector,persistentvolume-binder", "--pvclaimbinder-sync-period=1s"]
    start(stack, "kube-controller-manager", *alone, *controllers)
    start(stack, "kube-scheduler", *alone)


def add_node(name, cores, gpu_major=None):
    resources = {"cpu": str(cores), "memory": f"{8 * cores}Gi", "pods": "100"}
    node = {"metadata": {"name": name}, "status": {"capacity": resources}}
    if gpu_major:
        resources["nvidia.com/gpu"] = "8"
        node["metadata"]["labels"] = {"nvidia.com/gpu.compute.major": gpu_major}
        node["spec"] = {"taints": [{"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}]}
    api("POST", "/api/v1/nodes", node)


def add_volume():
    shared = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
    volume = {**shared, "capacity": {"storage": "1Gi"}, "hostPath": {"path": os.getcwd()}}
    api("POST", "/api/v1/persistentvolumes", {"metadata": {"name": "faces"}, "spec": volume})
    claim = {**shared, "resources": {"requests": {"storage": "1Gi"}}}
    api("POST", f"{NAMESPACE}/persistentvolumeclaims", {"metadata": {"name": "faces"}, "spec": claim})


def run_command(pod):
    """Does what a kubelet would, but for the container, and returns the exit code."""
    container = pod["spec"]["containers"][0]
    variables = {}
    for secret in api("GET", f"{NAMESPACE}/secrets")["items"]:
        if any(source["secretRef"]["name"] == secret["metadata"]["name"] for source in container.get("envFrom", [])):
            variables |= {name: base64.b64decode(value).decode() for name, value in secret["data"].items()}
    index = pod["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"]
    words = [{"$(JOB_COMPLETION_INDEX)": index, "cuda": "cpu"}.get(word, word) for word in container["args"]]
    return subprocess.run([PROGRAM, *words], env=variables, cwd="/", stdout=sys.stderr).returncode


def run_pod(pod, mishaps):
    """Ends a pod, by its command or by the next of the mishaps if it has a GPU, and says where and how."""
    container = pod["spec"]["containers"][0]
    has_gpu = "nvidia.com/gpu" in container["resources"]["limits"]
    code = mishaps.pop() if has_gpu and mishaps else run_command(pod)
    ended = {"name": container["name"], "state": {"terminated": {"exitCode": code}}}
    status = {"phase": "Failed" if code else "Succeeded", "containerStatuses": [ended]}
    if code == PRE_EMPTED:
        status["conditions"] = [{"type": "DisruptionTarget", "status": "True"}]
    api("PATCH", f"{NAMESPACE}/pods/{pod['metadata']['name']}/status", {"status": status})
    return f"{kind_of(pod['metadata']['labels']['job-name'])} on {pod['spec']['nodeName']}: {code}"


def kind_of(job_name):
    return job_name.split("-", 3)[3]


def launch(mishaps):
    """Launches the plan and runs its script. Returns its exit code, how each pod ended, and each Job's failures."""
    # The `restricted` level refuses root, so root launches under another number.
    as_user = ["unshare", "--user", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
    arguments = "launch kubernetes plan.json --image fer-audit --claim faces --cpus 2 --memory 8".split()
    subprocess.run([*as_user, PROGRAM, *arguments], check=True, stdout=sys.stderr)
    script = ["timeout", "240", "bash", "plan.json.kubernetes/run.sh", "--namespace", "audits"]
    endings = []
    with subprocess.Popen(script, env=ENVIRONMENT, stdout=sys.stderr) as process:
        while process.poll() is None:
            for pod in api("GET", f"{NAMESPACE}/pods")["items"]:
                if pod["status"]["phase"] == "Pending" and "nodeName" in pod["spec"]:
                    endings.append(run_pod(pod, mishaps))
            time.sleep(0.3)
    jobs = api("GET", "/apis/batch/v1/namespaces/audits/jobs")["items"]
    failures = {kind_of(job["metadata"]["name"]): job["status"].get("failed", 0) for job in jobs}
    return {"exit": process.returncode, "pods": sorted(endings), "failures": failures}


def main():
    with contextlib.ExitStack() as stack:
        start_control_plane(stack)
        add_node("plain", 8)
        # The scheduler would choose the roomier of the two, if it could.
        add_node("t4", 64, gpu_major="7")
        add_node("h100", 8, gpu_major="9")
        add_volume()
        without_secret = launch([PRE_EMPTED, UNFINISHED])
        api("POST", f"{NAMESPACE}/secrets", {"metadata": {"name": "fer-audit"}, "stringData": {"KEY": "dummy-key"}})
        print(json.dumps([without_secret, launch([])]))


main()
