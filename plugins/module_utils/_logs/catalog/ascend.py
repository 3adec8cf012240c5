"""Huawei Ascend: plog, device logs and the HCCL errors that frameworks print."""

from __future__ import annotations

from ..signature import CLUE, FAULT, SYMPTOM, TIMEOUT, Signature

_HCCL_GUIDE = "HCCL user guide, fault diagnosis (github.com/hicann/hccl)"
_FAULTDIAG = "ascend-faultdiag (github.com/Ascend/mind-cluster)"

_GROUP = r"(?:identifier|group:)\[(?P<group>[^\]]+)\]"
_GROUP_SIZE = r"\b(?:rankNum|ranks|rankSize)\[(?P<group_size>\d+)\]"
_GROUP_RANK = r"\b(?:rank|userRank|rankId)\[(?P<group_rank>\d+)\]"
_IDENTITY = (
    _GROUP,
    _GROUP_SIZE,
    _GROUP_RANK,
    r"\b(?:logicDevId|deviceLogicId|device)\[(?P<logical_device>\d+)\]",
    r"\b(?:phydevId|devicePhyId)\[(?P<device>\d+)\]",
    r"\bserver\[(?P<server>[^\]%]+)[\]%]",
    r"\bdeviceIp\[(?P<address>[^\]]+)\]",
)
_PEER = r"(?:remote rank: ?\[|remoteRank:)(?P<peer_rank>\d{1,7}|local)[\],]"
_TAG = r"\btag\[(?P<tag>(?:Hcom|Hccl)?(?P<op>[A-Za-z]+)[^\]]*)\]"

SIGNATURES = [
    Signature(
        "ascend.joined",
        CLUE,
        ["SetupAgent rankNum[", "HcclCommInitRootInfo success", "hcom init by file success"],
        fields=_IDENTITY,
    ),
    Signature("ascend.joining", CLUE, ["Entry-HcclCommInitRootInfo"], fields=_IDENTITY),
    Signature("ascend.communicator", CLUE, ["Communicator Key Info"], fields=_IDENTITY),
    Signature("ascend.local_rank", CLUE, ["LocalRank Key Info"], fields=_IDENTITY),
    Signature("ascend.timeout_setting", CLUE, ["HCCL_EXEC_TIMEOUT set by"], r"to \[(?P<timeout_s>\d+)[.\d]*\]"),
    Signature("ascend.task_group", CLUE, ["groupRank information is"], fields=[_GROUP, _GROUP_SIZE, _GROUP_RANK]),
    Signature(
        "ascend.task_operation",
        CLUE,
        ["opData information is"],
        r"(?:\bindex\[|opIndex:)(?P<index>\d+)[\],]",
        fields=[r"deviceId\[(?P<logical_device>\d+)\]"],
    ),
    Signature(
        "ascend.link_peer",
        CLUE,
        ["dest_ip(user_rank)"],
        then=[r"\| +(?P<peer_address>[\w.:]+)\((?P<peer_rank>\d+)\) +\|.*\((?P<own_rank>\d+)\).*(time out|no connect)"],
        within_lines=40,
    ),
    Signature(
        "ascend.torch_rank",
        CLUE,
        [" PTA call acl api", " DIST call hccl api"],
        r"\(PID:(?P<pid>\d+), Device:(?P<logical_device>\d+), RankID:(?P<rank>\d+)\)",
    ),
    Signature("ascend.error_line", CLUE, ["[ERROR]"], r"^\[ERROR\] ?(?!HCCP|ROCE)[A-Z]+\(\d+,"),
    Signature(
        "ascend.notify_wait_timeout",
        TIMEOUT,
        [
            "taskType[Notify Wait]",
            "para information is notify",
            "Notify wait execute failed",
            "task_type=14 (NOTIFY_WAIT)",
            "type:NOTIFY WAIT",
            "wait execution of the Notify register",
            "[TaskExecStage][Timeout]",
            "FFTS+ run failed, context",
        ],
        fields=[
            _PEER,
            _TAG,
            _GROUP,
            _GROUP_SIZE,
            _GROUP_RANK,
            r"device_id=(?P<logical_device>\d+),",
            r"notify_id=(?P<notify_id>\d+)",
        ],
        title="Notify wait timeout",
        meaning="A rank waited for another in a collective until HCCL_EXEC_TIMEOUT ran out. The other rank failed, was "
        "late, or its traffic was lost. Error 507011 beside it only says that the stream failed.",
        remedy="Find the earliest error on any device and fix that. Raise HCCL_EXEC_TIMEOUT only if ranks are expected "
        "to be that far apart.",
        source=_HCCL_GUIDE,
    ),
    Signature(
        "ascend.link_timeout",
        TIMEOUT,
        ["wait socket establish timeout", "connected p2p timeout", "[InitChannelStage][Timeout]"],
        fields=[r"remote physic id:(?P<peer_device>\d+)\.", r"timeout[\[:](?P<timeout_s>\d+)[\] ]"],
        title="HCCL link set-up timeout",
        meaning="A rank waited for a peer to open a connection until HCCL_CONNECT_TIMEOUT ran out. The peer never "
        "reached the collective, or cannot be reached.",
        remedy="Read the last lines of the rank at the end of the wait chain. If it was only slow (compiling, loading "
        "data), raise HCCL_CONNECT_TIMEOUT; otherwise test the path with `hccn_tool -i N -ping`.",
        source=_HCCL_GUIDE,
    ),
    Signature(
        "ascend.heartbeat_lost",
        SYMPTOM,
        ["Cluster Exception Location"],
        fields=[
            r"Location\[IP/ID\]:\[(?P<peer_server>[^\]/%]+)[^\]/]*/(?P<peer_device>\d+)\]",
            r"ExceptionType:\[(?P<exception>[^\]]+)\]",
        ],
        title="HCCL heartbeat names a lost or stuck device",
        meaning="The ranks watch each other, and this is the device they lost: its process exited or hung, or its "
        "network dropped.",
        remedy="Read that process's output and its node's kernel log. If it was still running, check its port with "
        "`hccn_tool -i N -link_stat -g`.",
        source=_HCCL_GUIDE,
    ),
    Signature(
        "ascend.roce_retries_exhausted",
        SYMPTOM,
        ["cqe error status[12]", "cqe err status[12]", "failed CQE status[12]"],
        r"status\[(?P<status>12)\]",
        fields=[
            r"localInfo\{server\[(?P<server>[^\]%]+)[^}]*deviceIp\[(?P<address>[^\]]+)\]",
            r"remoteIP\{server\[(?P<peer_server>[^\]%]+)[\]%]",
            r"(?:remoteIP\{[^}]*deviceIp|remoteIP:|\bip:)\[(?P<peer_address>[^\]]+)\]",
        ],
        title="RoCE retries exhausted",
        meaning="Packets to a peer stayed unanswered (EI0013). The link between them failed, or the peer died first.",
        remedy="If the peer's process was alive, check both ports with `hccn_tool -i N -link_stat -g`, then their "
        "optics, cables and switch ports.",
        source=f"{_HCCL_GUIDE}; {_FAULTDIAG}",
    ),
    Signature(
        "ascend.call_failed",
        SYMPTOM,
        ["ACL stream synchronize failed", "HCCL function error", "the current working operator name is Hccl"],
        title="A collective or stream failed on Ascend",
        meaning="The framework reports that earlier device work failed. Victims and the root print the same.",
        remedy="Read the plog of the same process: it has the reason.",
        source=_HCCL_GUIDE,
    ),
    Signature(
        "ascend.ai_core_error",
        FAULT,
        ["there is an aicore error", "there is an aivec error", "there is an exception of ai"],
        title="AI Core error",
        meaning="An operator faulted on the device: an index out of range, a faulty kernel, or failing hardware.",
        remedy="Run again with ASCEND_LAUNCH_BLOCKING=1 to find the operator. If it stays with one device whatever "
        "the data, check `npu-smi info -t health` and take the device out.",
        source="CANN troubleshooting manual, AI Core Error",
    ),
]
