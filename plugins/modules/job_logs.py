#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: job_logs
short_description: Scan a node's job logs and return the lines that matter
version_added: 1.0.0
description:
  - Searches Ascend plog, torchrun and Slurm output, framework logs, gdb backtraces and the kernel log for known
    messages, and returns those as events. Whole logs never leave the node.
  - Reads the dumps of PyTorch's flight recorder as plain data, without importing or calling anything.
  - Reads rotated and gzip files. Other binary files, pipes, link loops and unreadable files are skipped and listed.
  - Tokens and passwords in the returned lines are masked. It changes nothing.
author: gpu_cluster.readiness maintainers
extends_documentation_fragment:
  - gpu_cluster.readiness._node
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
  diff_mode:
    description: Returns what it changed.
    support: none
    details: It changes nothing.
options:
  paths:
    description:
      - Files, folders or globs. C(~/) stands for C(/root) and every folder in C(/home).
      - By default C(~/ascend/log), C(~/slurm-*.out), C(~/*/slurm-*.out), C(/tmp/torchelastic_*) and the flight
        recorder's dumps, limited to the last three days
        unless O(since), O(until) or O(slurm_job_id) is given.
    type: list
    elements: str
    default: []
  since:
    description:
      - The start of the time window, as V(2025-06-19 09:30) in the node's time, with a zone, or as an age such as
        V(90m), V(6h) or V(2d).
      - Start-up lines that tell which rank a process is are returned even if they are older.
    type: str
  until:
    description: The end of the time window, written like O(since).
    type: str
  slurm_job_id:
    description:
      - A Slurm job id. Output files of other jobs, and files last written before this one started, are left out.
      - Without O(paths), the output files that C(scontrol) or C(sacct) lead to are read too.
    type: str
  files:
    description: Scan exactly these files, as an earlier call with O(list_only) gave them, instead of searching.
    type: list
    elements: str
  list_only:
    description: Only list the files, with fingerprints that show which of them other nodes see too.
    type: bool
    default: false
  kernel_log:
    description: Also read the kernel log, from the journal or else from C(dmesg).
    type: bool
    default: true
  signatures:
    description: More signatures, with the keys that C(docs/reference/diagnosis.md) describes.
    type: list
    elements: dict
    default: []
  max_events:
    description: The most events to return. Beyond it, the most frequent signatures keep their first and last events.
    type: int
    default: 2000
  scan_timeout_s:
    description: Seconds after which the scan stops and lists the files it has not finished. The newest are read first.
    type: int
    default: 600
"""

EXAMPLES = r"""
- name: Scan the last six hours of a job's logs
  gpu_cluster.readiness.job_logs:
    paths: [/data/runs/llama/logs, ~alice/ascend/log]
    since: 6h
  register: logs

- name: Look for a message of our own too
  gpu_cluster.readiness.job_logs:
    slurm_job_id: "4711"
    signatures:
      - id: site.shard_unreadable
        kind: fault
        literals: [cannot open training shard]
        meaning: A file of the data set is missing on this node.
        remedy: Mount /datasets again.
        source: our runbook
"""

RETURN = r"""
events:
  description: The matching lines, oldest file first. Of a message that one process repeats, the first and the last.
  returned: success
  type: list
  elements: dict
  contains:
    signature:
      description: The id of the signature that matched.
      type: str
      sample: nccl.watchdog_timeout
    file:
      description: The file's path, or V(kernel log).
      type: str
    line:
      description: The line's number, from 1.
      type: int
    text:
      description: The line, masked and cut to 600 characters.
      type: str
    time:
      description: The line's stamp in seconds since the epoch, by the node's clock. Null if it has none.
      type: float
    fields:
      description: What the line says, as text.
      type: dict
      sample: {rank: "11", op: ALLREDUCE}
    then:
      description: The C(line) and C(text) of later lines that belong to the message.
      type: list
      elements: dict
    count:
      description: How many lines the event stands for.
      type: int
dropped_events:
  description: How many events of each signature went over O(max_events).
  returned: success
  type: dict
files:
  description: The C(path), C(size_bytes) and C(modified_at) of each log, and its C(lines) or C(fingerprints).
  returned: success
  type: list
  elements: dict
skipped_files:
  description: The C(path) and C(reason) of what was not read, or not to its end; 200 at most.
  returned: success
  type: list
  elements: dict
searched:
  description: The places that were searched.
  returned: success
  type: list
  elements: str
slurm_job:
  description: The job's C(start), C(end), C(nodes) and output C(paths). Null unless Slurm knows the job.
  returned: success
  type: dict
hostname:
  description: The node's own name.
  returned: success
  type: str
finished_at:
  description: The node's time when the module ended, in seconds since the epoch.
  returned: success
  type: float
utc_offset_s:
  description: How far the node's time zone is ahead of UTC.
  returned: success
  type: int
addresses:
  description: The node's IP addresses, by which other nodes' logs may name it.
  returned: unless O(list_only)
  type: list
  elements: str
kernel_log_read:
  description: Whether the kernel log was read.
  returned: unless O(list_only)
  type: bool
"""

from dataclasses import fields

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base.module import host_of, node_argument_spec
from ..module_utils._logs.catalog.shipped import SHIPPED
from ..module_utils._logs.collect import DEFAULT_MAX_EVENTS, DEFAULT_SCAN_TIMEOUT_S, LogRequest, check_request, collect
from ..module_utils._logs.signature import parse_signatures


def main() -> None:
    module = AnsibleModule(
        argument_spec=node_argument_spec(
            paths={"type": "list", "elements": "str", "default": []},
            since={"type": "str"},
            until={"type": "str"},
            slurm_job_id={"type": "str"},
            files={"type": "list", "elements": "str"},
            list_only={"type": "bool", "default": False},
            kernel_log={"type": "bool", "default": True},
            signatures={"type": "list", "elements": "dict", "default": []},
            max_events={"type": "int", "default": DEFAULT_MAX_EVENTS},
            scan_timeout_s={"type": "int", "default": DEFAULT_SCAN_TIMEOUT_S},
        ),
        supports_check_mode=True,
    )
    request = LogRequest(**{option.name: module.params[option.name] for option in fields(LogRequest)})
    try:
        check_request(request)
        signatures = parse_signatures(module.params["signatures"], SHIPPED)
    except ValueError as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=False, **collect(host_of(module), request, signatures))


if __name__ == "__main__":
    main()
