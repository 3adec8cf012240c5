"""Shipped signatures are complete, and users can add their own from a file."""

import ast
import re
from dataclasses import asdict

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._logs.catalog.shipped import SHIPPED
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._logs.signature import Signature, parse_signatures
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._base.errors import UserError
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._diagnosis import inferences
from support.diagnosis import cause_ids, diagnose, root_of
from support.failed_jobs import out_of_memory, watchdog
from support.runs import PROJECT

MANUAL = (PROJECT / "docs/reference/diagnosis.md").read_text()
EXAMPLE = re.search(r"```yaml\n(- id:.*?)```", MANUAL, re.DOTALL)[1]
ENTRY = "- {id: x, kind: fault, literals: [something broke], meaning: m, remedy: r, source: s"
CACHE_TIMEOUT = "[ERROR] PS PrefetchData] Ps cache data process timeout, suggest to enlarge the cache size.\n"
NCCL = "a:1:2 [0] x.cc:1 NCCL WARN "


def with_signatures(folder, content, logs):
    file = folder / "signatures.yml"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return diagnose(folder, logs, readiness_log_signatures=str(file))


def test_shipped_signatures_meet_the_rules_for_users_own():
    of_lines = [signature for signature in SHIPPED if not signature.id.startswith("recorder.")]
    given = [{key: value for key, value in asdict(signature).items() if value} for signature in of_lines]
    assert [signature.id for signature in parse_signatures(given, [])] == [signature.id for signature in of_lines]


def spelt_ids(source):
    """Each string that looks like an id or its area (`nccl.`), or that is compared with an id or given to `said`."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Constant) and re.fullmatch(r"[a-z]\w*\.\w*", str(node.value)):
            yield node
        elif isinstance(node, ast.Compare) and getattr(node.left, "attr", "") == "id":
            yield from ast.walk(node.comparators[0])
        elif isinstance(node, ast.Call) and re.search(r"\.(said|id\.\w+)$", ast.unparse(node.func)):
            yield from node.args


def test_the_diagnosis_spells_only_ids_that_exist():
    ids = {at.id for at in (*SHIPPED, *vars(inferences).values()) if isinstance(at, Signature)}
    areas = {id.partition(".")[0] + "." for id in ids}
    files = (PROJECT / "plugins/plugin_utils/_diagnosis").rglob("*.py")
    nodes = [node for file in files for node in spelt_ids(file.read_text()) if isinstance(node, ast.Constant)]
    spelt = {node.value for node in nodes if isinstance(node.value, str)}
    spelt -= {"diagnosis.json", "diagnosis.html", "cluster_ready.yml"}
    assert len(spelt) > 30
    assert spelt - ids - areas <= {"retries_exhausted"}  # the ending of two ids


def test_the_manual_lists_every_signature_that_can_be_reported():
    page = (PROJECT / "docs/reference/signatures.md").read_text()
    assert [at.id for at in SHIPPED if at.kind != "clue" and f"`{at.id}`" not in page] == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{NCCL}Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory", "nccl.memory_registration"),
        (f"{NCCL}NET/IB : Got completion with error 12, opcode 1, len 0, vendor err 129", "nccl.retries_exhausted"),
        (
            f"{NCCL}NET/IB: Got completion from peer 192.0.2.1<1> with status=IBV_WC_RETRY_EXC_ERR(12)",
            "nccl.retries_exhausted",
        ),
        (f"{NCCL}NET/IB : Got completion from peer 192.0.2.1<1> with status=5 opcode=0", "nccl.completion_error"),
        ("torch.OutOfMemoryError: HIP out of memory. Tried to allocate 1.00 GiB.", "device.out_of_memory"),
        ("RuntimeError: NPU out of memory. Tried to allocate 1.00 GiB (NPU 2; 60 GiB)", "device.out_of_memory"),
        ("RuntimeError: CUDA error: uncorrectable ECC error encountered", "device.memory_error"),
        ("RuntimeError: CUDA error: an illegal memory access was encountered", "device.kernel_fault"),
        ("Invalid address access: 0x2b5ec2a00000, Error code: 3.", "dcu.invalid_address"),
        ("Fatal Python error: Segmentation fault", "process.crashed"),
        (
            "Expected ids[i] < row_number, but received ids[i]:25 >= row_number:21.\n7 Predictor::Run(",
            "paddle.id_out_of_range",
        ),
        (CACHE_TIMEOUT, "mindspore.cache_timeout"),
        (f"{CACHE_TIMEOUT}~DataQueueOp] preprocess_batch: 310; batch_queue: 0", "mindspore.cache_too_small"),
        (
            "slurmstepd: error: *** JOB 7 ON a CANCELLED AT 2025-06-19T12:00:00 DUE TO TIME LIMIT ***",
            "slurm.time_limit",
        ),
        (
            "[ERROR] HCCL(7,aicpu):2025-06-19-12:00:00.1.2 [a.cc:1] type:NOTIFY WAIT, localRank:4, remoteRank:5, x",
            "ascend.notify_wait_timeout",
        ),
        ("~DataQueueOp] preprocess_batch: 0; batch_queue: 0", None),
        ("#0  tcmalloc::CentralFreeList::FetchFromSpans ()\n#1  0x1 in main ()", None),
        ("a:1:2 [0] NCCL INFO Using network Socket", None),
        ("wandb: Network error (ConnectionResetError: Connection reset by peer), retrying", None),
    ],
)
def test_message_gives_its_cause(tmp_path, text, cause):
    assert cause_ids(diagnose(tmp_path, {"a": text})) == [cause] * bool(cause)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_manuals_example_names_a_root(tmp_path, encoding):
    logs = {"a": watchdog(0), "b": "[rank1]: cannot open training shard /data/17.tar\n"}
    document = with_signatures(tmp_path, EXAMPLE.replace("\n", "\r\n").encode(encoding), logs)
    assert (root_of(document), cause_ids(document)) == (("b", None, 1), ["site.shard_unreadable"])
    assert document["causes"][0]["details"]["shard"] == "/data/17.tar"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_chinese_literal_matches(tmp_path, encoding):
    document = with_signatures(
        tmp_path, ENTRY.replace("something broke", "磁盘已满") + "}", {"a": "错误 磁盘已满\n".encode(encoding)}
    )
    assert document["causes"][0]["evidence"][0]["text"] == "错误 磁盘已满"


def test_an_entry_can_replace_a_shipped_signature(tmp_path):
    entry = ENTRY.replace("id: x", "id: device.out_of_memory").replace("something broke", "out of memory") + "}"
    assert with_signatures(tmp_path, entry, {"a": out_of_memory(0, 0)})["causes"][0]["remedy"] == "r"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "holds no signature"),
        ("- id: [", "line 1 is not YAML"),
        ("- 磁盘".encode("gbk"), "save it as UTF-8"),
        ("- just words", "signature 1: must be a mapping"),
        ("- {id: x, kind: fault}", r"signature 1 \(x\): needs literals, meaning, remedy, source"),
        (ENTRY + ", patern: a}", "did you mean 'pattern'"),
        (ENTRY + ", pattern: '('}", "not a regular expression"),
        (ENTRY + ", refines: nothing}", "which is no other id"),
        (ENTRY + ", id: y}", "has a key twice"),
        (f"{ENTRY}}}\n{ENTRY}}}", "signature 2 .*same id"),
        (ENTRY + ", owner: me}", "must be one of hardware"),
        (ENTRY.replace("fault", "fatal") + "}", "must be one of fault"),
        (ENTRY.replace("something broke", "ab") + "}", "4 bytes or more"),
        (ENTRY.replace("something broke", "error: broke") + "}", "put it in quotes"),
    ],
)
def test_a_bad_file_stops_the_run_and_names_the_mistake(tmp_path, content, words):
    with pytest.raises(UserError, match=f"signatures.yml: .*{words}"):
        with_signatures(tmp_path, content, {"a": ""})


def test_a_sites_own_signature_outranks_a_shipped_one_on_its_line(tmp_path):
    logs = {"a": "[rank1]: OSError: [Errno 5] Input/output error: something broke\n"}
    assert cause_ids(with_signatures(tmp_path, ENTRY.replace("fault", "symptom") + "}", logs)) == ["x"]


def test_the_signature_for_exceptions_can_be_replaced_by_a_plain_one(tmp_path):
    entry = ENTRY.replace("id: x", "id: python.exception") + "}"
    assert cause_ids(with_signatures(tmp_path, entry, {"a": "[rank1]: something broke\n"})) == ["python.exception"]
