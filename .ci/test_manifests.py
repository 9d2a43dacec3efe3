"""Real programs judge the files of `berth deploy`. `steps/deploying.sh` installs them and runs this.

The API server runs on loopback without nodes, so it admits objects and starts nothing.
"""

import contextlib
import copy
import functools
import http.server
import json
import os
import socket
import subprocess
import threading
import time
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

TOOLS = Path(os.environ["CI_TOOLS"])
CRDS = sorted(Path(os.environ["BERTH_CRDS"]).glob("*.json"))
BUILT_IN_GROUPS = ("v1", "apps/v1", "rbac.authorization.k8s.io/v1")
# YAML, Kubernetes, Compose and a shell would each read a part of this as something other than text.
AWKWARD = "/models/a: [b] #c 'd' \"e\" $(HF_TOKEN) ${HOME} $$ \u2028*f"

SPLIT = {"prefill": True}
NODES = {"layout": {"tp": 8, "pp": 2}}
DRAFT = {
    "speculation": {
        "draft_tokens": 3,
        "acceptance_rate": 0.7,
        "draft_cost": 0.05,
        "draft_model": "org/eagle3",
    }
}


def scaled(signal, threshold):
    return {"autoscale": {"min_replicas": 2, "max_replicas": 3, "signal": signal, "threshold": threshold}}


# Each case changes a plan for one replica on an H100.
CASES = {
    "single": {"replicas": 1},
    "vllm": {"features": {**DRAFT, "kv_offload_gb": 100}, "kubernetes": ["--cache-claim=weights"]},
    "vllm-session": {"features": {"routing": "session", **scaled("in-flight", 24)}},
    "vllm-split": {**SPLIT, "features": {"kv_offload_gb": 100, **scaled("kv", 0.8)}},
    "vllm-nodes": {**NODES, "features": scaled("queue", 5), "compose": None},
    "sglang-split": {"engine": "sglang", **SPLIT, "features": scaled("in-flight", 24)},
    "sglang-nodes": {"engine": "sglang", **NODES, "compose": None},
    "trtllm": {"engine": "trtllm", "features": scaled("kv", 0.8)},
    "trtllm-split": {"engine": "trtllm", **SPLIT},
    "llamacpp": {
        "engine": "llamacpp",
        "flags": ["--checkpoint=/models/a.gguf"],
        "features": scaled("queue", 1),
    },
    "llm-d": {"features": {"routing": "llm-d"}, "compose": None},
    "dynamo": {**SPLIT, "features": {"routing": "dynamo"}},
    "amd": {"silicon": "mi300x"},
    "tpu": {"silicon": "tpu-v6e", "compose": None},
    "awkward": {
        "flags": [f"--checkpoint={AWKWARD}", "--name=no"],
        "kubernetes": ["--node-selector=on=1_000"],
    },
}
COMPOSE_CASES = [name for name, case in CASES.items() if "compose" not in case]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def running(program, flags, log):
    with log.open("w") as file:
        process = subprocess.Popen([TOOLS / program, *flags], stdout=file, stderr=file)
    try:
        yield
    finally:
        process.kill()
        process.wait()


def wait_for(is_ready, log):
    deadline = time.monotonic() + 240
    while not is_ready():
        assert time.monotonic() < deadline, log.read_text()[-2000:]
        time.sleep(0.5)


@pytest.fixture(scope="module")
def deploy(tmp_path_factory):
    """Gives the folder with a case's files."""
    root = tmp_path_factory.mktemp("plans")

    @functools.cache
    def planned(silicon):
        job = "--model qwen3-4b --tp 1 --rate 1 --prompt 200 --output 20 --requests 200 --ttft p50:9s"
        prices = f"--prices={silicon}=1"
        run("berth", "plan", *job.split(), f"--silicon={silicon}", prices, f"--out={root / silicon}")
        return (root / silicon).read_text()

    @functools.cache
    def files(name, platform):
        case = CASES[name]
        plan = json.loads(planned(case.get("silicon", "h100-sxm")))
        deployment, serving = plan["deployment"], plan["deployment"]["serving"]
        serving["replicas"] = case.get("replicas", 2)
        serving["layout"] |= {
            "engine": case.get("engine", "vllm"),
            "max_num_seqs": 8,
            **case.get("layout", {}),
        }
        deployment["prefill"] = copy.deepcopy(serving) if case.get("prefill") else None
        deployment["features"] |= case.get("features", {})
        (root / "plan.json").write_text(json.dumps(plan))
        out = root / f"{name}-{platform}"
        flags = [*case.get("flags", []), *case.get(platform, [])]
        flags += [f"--namespace={name}"] if platform == "kubernetes" else []
        run("berth", "deploy", f"--plan={root / 'plan.json'}", f"--to={platform}", f"--out={out}", *flags)
        return out

    return files


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    """Starts etcd and the API server, installs the custom resources, and gives a way to run kubectl on them."""
    root = tmp_path_factory.mktemp("cluster")
    etcd, peer, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    token, key, log = os.urandom(16).hex(), root / "accounts.key", root / "server.log"
    (root / "tokens.csv").write_text(f"{token},test,test,system:masters\n")
    run("openssl", "genrsa", "-out", key, "2048")
    etcd_flags = [
        f"--data-dir={root / 'etcd'}",
        f"--listen-client-urls={etcd}",
        f"--advertise-client-urls={etcd}",
        f"--listen-peer-urls={peer}",
    ]
    server_flags = [
        f"--etcd-servers={etcd}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={port}",
        "--endpoint-reconciler-type=none",
        f"--cert-dir={root}",
        f"--token-auth-file={root / 'tokens.csv'}",
        "--service-cluster-ip-range=10.0.0.0/16",
        "--service-account-issuer=https://kubernetes.default.svc",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        # No controller runs to make each namespace's default account, which this plugin would wait for.
        "--disable-admission-plugins=ServiceAccount",
    ]
    client = [
        TOOLS / "kubernetes/bin/kubectl",
        f"--kubeconfig={os.devnull}",
        f"--server=https://127.0.0.1:{port}",
        f"--certificate-authority={root / 'apiserver.crt'}",
        "--tls-server-name=kubernetes",
        f"--token={token}",
        f"--cache-dir={root / 'cache'}",
    ]
    environment = os.environ | {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}

    def command(*arguments, text=None):
        return run(*client, *arguments, input=text, env=environment).stdout

    def is_ready():
        probe = [*client, "get", "--raw=/readyz"]
        return subprocess.run(probe, capture_output=True, check=False, env=environment).returncode == 0

    with (
        running("kubernetes/bin/etcd", etcd_flags, root / "etcd.log"),
        running("kubernetes/bin/kube-apiserver", server_flags, log),
    ):
        wait_for(is_ready, log)
        if CRDS:
            command("create", *(f"--filename={path}" for path in CRDS))
            # This is the reason that a definition gives once it is established.
            established = "InitialNamesAccepted"
            wait_for(lambda: command("get", "crd", "--output=json").count(established) == len(CRDS), log)
        yield command


def json_values(text):
    decoder, text = json.JSONDecoder(), text.lstrip()
    while text:
        value, end = decoder.raw_decode(text)
        yield from value["items"] if value["kind"] == "List" else [value]
        text = text[end:].lstrip()


@pytest.fixture(scope="module")
def objects(kubectl, deploy):
    """Every case's objects as kubectl reads them, by case. Each case has a namespace of its name."""
    folders = [f"--filename={deploy(name, 'kubernetes')}" for name in CASES]
    read = list(json_values(kubectl("label", "--local", "--output=json", "absent-", *folders)))
    return {name: [it for it in read if it["metadata"]["namespace"] == name] for name in CASES}


def pod_templates(item):
    spec = item.get("spec", {})
    group = spec.get("leaderWorkerTemplate", {})
    return [
        it for it in (spec.get("template"), group.get("leaderTemplate"), group.get("workerTemplate")) if it
    ]


def implied_objects(item):
    """What controllers would make of an object, which the API server checks more closely than a template."""
    name, namespace = item["metadata"]["name"], item["metadata"]["namespace"]
    for number, template in enumerate(pod_templates(item)):
        metadata = {**template.get("metadata", {}), "name": f"{name}-{number}", "namespace": namespace}
        yield {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}
    if item["kind"] == "ScaledObject":
        scaler = item["spec"]
        threshold = scaler["triggers"][0]["metadata"]["threshold"]
        metric = {"metric": {"name": "signal"}, "target": {"type": "AverageValue", "averageValue": threshold}}
        spec = {
            "scaleTargetRef": scaler["scaleTargetRef"],
            "minReplicas": scaler["minReplicaCount"],
            "maxReplicas": scaler["maxReplicaCount"],
            "metrics": [{"type": "External", "external": metric}],
            **scaler["advanced"]["horizontalPodAutoscalerConfig"],
        }
        yield {**item, "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "spec": spec}


def create(kubectl, items):
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    return kubectl("create", "--validate=strict", "--warnings-as-errors", "--filename=-", text=text)


def test_the_api_server_admits_every_object(kubectl, objects):
    items = [item for items in objects.values() for item in items]
    known = [item for item in items if CRDS or item["apiVersion"] in BUILT_IN_GROUPS]
    namespaces = [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}} for name in CASES]
    admitted = [*namespaces, *known, *(implied for item in items for implied in implied_objects(item))]
    assert create(kubectl, admitted).count(" created\n") == len(admitted)
    assert {item["kind"] for item in items} == {
        *("Deployment", "StatefulSet", "LeaderWorkerSet", "Service", "ConfigMap"),
        *("ServiceAccount", "Role", "RoleBinding", "InferencePool", "ScaledObject"),
    }
    if not CRDS:
        pytest.skip("the custom resources were not validated: no definitions (set BERTH_SHARED)")


@pytest.mark.parametrize("case, kind", [("single", "Deployment"), ("vllm-session", "ScaledObject")])
def test_the_api_server_would_refuse_an_unknown_field(kubectl, objects, case, kind):
    if kind == "ScaledObject" and not CRDS:
        pytest.skip("no definitions of custom resources")
    item = copy.deepcopy(next(item for item in objects[case] if item["kind"] == kind))
    item["metadata"]["namespace"], item["spec"]["replicaz"] = "default", 1
    with pytest.raises(AssertionError, match="unknown field"):
        create(kubectl, [item])


@pytest.mark.parametrize("case", CASES)
def test_every_selector_and_reference_finds_its_object(objects, case):
    items = objects[case]
    names = {(item["kind"], item["metadata"]["name"]) for item in items}
    templates = [template for item in items for template in pod_templates(item)]
    apps = [template.get("metadata", {}).get("labels", {}).get("app") for template in templates]
    for item in items:
        if item["kind"] == "Service":
            assert apps.count(item["spec"]["selector"]["app"]) == 1
            assert ("LeaderWorkerSet", item["metadata"]["name"]) not in names
        if target := item.get("spec", {}).get("scaleTargetRef"):
            assert (target["kind"], target["name"]) in names
    for pod in (template["spec"] for template in templates):
        selected = [word[4:] for word in pod["containers"][0].get("args", []) if word.startswith("app=")]
        assert set(selected) <= set(apps)
        assert {
            ("ConfigMap", it["configMap"]["name"]) for it in pod.get("volumes", []) if "configMap" in it
        } <= names
        assert "serviceAccountName" not in pod or ("ServiceAccount", pod["serviceAccountName"]) in names


def test_tensorrt_llms_router_reads_the_addresses_of_its_replicas(kubectl, objects):
    config = next(it for it in objects["trtllm-split"] if "trtllm-router.yaml" in it.get("data", {}))
    # kubectl serves as a YAML parser here.
    wrapped = (
        f"{{apiVersion: a/v1, kind: A, metadata: {{name: a}}, spec: {config['data']['trtllm-router.yaml']}}}"
    )
    read = json.loads(
        kubectl("label", "--local", "--output=json", "absent-", "--filename=-", text=f"---\n{wrapped}")
    )
    urls = [f"qwen3-4b-decode-{number}.qwen3-4b-decode-pods:8000" for number in (0, 1)]
    assert read["spec"]["generation_servers"] == {
        "num_instances": 2,
        "router": {"type": "load_balancing"},
        "urls": urls,
    }


def test_users_text_stays_text_on_kubernetes(objects):
    pod = next(it for it in objects["awkward"] if it["metadata"]["name"] == "no-server")["spec"]["template"][
        "spec"
    ]
    assert pod["containers"][0]["command"] == ["vllm", "serve", AWKWARD.replace("$", "$$")]
    assert pod["nodeSelector"] == {"on": "1_000"}
    assert "no" in [item["metadata"]["name"] for item in objects["awkward"]]


@pytest.mark.parametrize("case", COMPOSE_CASES)
def test_compose_accepts_the_file(deploy, case):
    file = deploy(case, "compose") / "compose.yaml"
    program = TOOLS / "kubernetes/bin/docker-compose"
    done = run(program, f"--file={file}", "config", "--format=json", env={"HF_TOKEN": "from-the-environment"})
    assert done.stderr == ""
    replicas = [
        service for service in json.loads(done.stdout)["services"].values() if "healthcheck" in service
    ]
    assert replicas and all(it["environment"]["HF_TOKEN"] == "from-the-environment" for it in replicas)
    if case == "awkward":
        # `config` writes each `$` that survived as `$$` again.
        assert replicas[0]["command"][:2] == ["serve", AWKWARD.replace("$", "$$")]


def series(name, values):
    return "".join(f"{name}{{{labels}}} {value}\n" for labels, value in values.items())


# One replica's metrics: 7 requests running, 3 waiting, and half of the cache in use. vLLM has two ranks of
# data-parallel attention. SGLang repeats its figures for each tensor rank, and gives parts of them by priority.
SGLANG_COPIES = ('tp_rank="0",priority=""', 'tp_rank="1",priority=""')
SCRAPE = "".join(
    [
        series("vllm:num_requests_running", {'engine="0"': 4, 'engine="1"': 3}),
        series("vllm:num_requests_waiting", {'engine="0"': 1, 'engine="1"': 2}),
        series("vllm:kv_cache_usage_perc", {'engine="0"': 0.25, 'engine="1"': 0.75}),
        series("sglang:num_running_reqs", {**dict.fromkeys(SGLANG_COPIES, 7), 'tp_rank="0",priority="1"': 5}),
        series("sglang:num_queue_reqs", dict.fromkeys(SGLANG_COPIES, 3)),
        series("trtllm_kv_cache_utilization", {'dp_rank="0"': 0.5}),
        series("llamacpp:requests_deferred", {"": 3}),
    ]
)
# For two replicas.
SIGNALS = {
    "vllm-session": 20,
    "vllm-split": 1,
    "vllm-nodes": 6,
    "sglang-split": 20,
    "trtllm": 1,
    "llamacpp": 6,
}


class Exporter(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(SCRAPE.encode())

    def log_message(self, *arguments):
        pass


def pod_names(item):
    """Two replicas' pods, as Kubernetes names them."""
    suffixes = {
        "Deployment": ["7d9c6b5f4-x2k8p", "7d9c6b5f4-q7zrt"],
        "LeaderWorkerSet": ["0", "0-1", "1", "1-1"],
    }
    return [f"{item['metadata']['name']}-{suffix}" for suffix in suffixes.get(item["kind"], [])]


def test_each_scalers_query_gives_the_signal_of_its_own_replicas_alone(objects, tmp_path):
    """Prefill pods, workers, routers and the other cases' pods all export the same metrics as the replicas."""
    pods = [(case, pod) for case in SIGNALS for item in objects[case] for pod in pod_names(item)]
    port, log = free_port(), tmp_path / "prometheus.log"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(query):
        with direct.open(
            f"http://127.0.0.1:{port}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
        ) as reply:
            return [float(row["value"][1]) for row in json.load(reply)["data"]["result"]]

    def has_scraped_all():
        with contextlib.suppress(OSError):
            return ask("sum(up)") == [len(pods)]

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Exporter) as exporter:
        threading.Thread(target=exporter.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{exporter.server_port}"
        targets = [{"targets": [address], "labels": {"namespace": case, "pod": pod}} for case, pod in pods]
        config = {
            "scrape_configs": [{"job_name": "pods", "scrape_interval": "2s", "static_configs": targets}]
        }
        (tmp_path / "prometheus.yml").write_text(json.dumps(config))
        flags = [
            f"--config.file={tmp_path / 'prometheus.yml'}",
            f"--storage.tsdb.path={tmp_path / 'data'}",
            f"--web.listen-address=127.0.0.1:{port}",
        ]
        scalers = {case: item for case in CASES for item in objects[case] if item["kind"] == "ScaledObject"}
        queries = {case: item["spec"]["triggers"][0]["metadata"]["query"] for case, item in scalers.items()}
        with running("prometheus/bin/prometheus", flags, log):
            wait_for(has_scraped_all, log)
            answers = {case: ask(query) for case, query in queries.items()}
        exporter.shutdown()
    assert answers == {case: [value] for case, value in SIGNALS.items()}
