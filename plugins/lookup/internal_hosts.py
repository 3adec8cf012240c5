# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: internal_hosts
short_description: The hosts of a play, unless the command line would keep it from its verdict (private)
version_added: 1.0.0
description:
  - Private to this collection's playbooks. It may change or go away in any release.
  - A task cannot make this check, since tags and C(--limit) can skip any task. A play's C(hosts) is always evaluated.
author: gpu_cluster.readiness maintainers
options:
  _terms:
    description: The host pattern of the cluster's nodes.
    required: true
  playbook:
    description: The name of the playbook that asks.
    type: str
    required: true
  on_controller:
    description: The play touches no node, and needs only some host to run on.
    type: bool
    default: false
  or_controller:
    description: The same, but only if the inventory has no host at all.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Make the cluster ready
  hosts: "{{ query('gpu_cluster.readiness.internal_hosts', 'all', playbook='cluster_ready') }}"
"""

RETURN = r"""
_list:
  description: Host patterns.
  type: list
  elements: str
"""

from typing import Any

from ansible import constants, context
from ansible.errors import AnsibleError
from ansible.plugins.lookup import LookupBase

from ..plugin_utils._base.errors import UserError
from ..plugin_utils._engine.ansible_internals import inventory_of
from ..plugin_utils._engine.command_line import CommandLine, require_verdict

_LISTINGS = ("syntax", "listhosts", "listtasks", "listtags")


class LookupModule(LookupBase):
    def run(self, terms: Any, variables: Any = None, **kwargs: Any) -> list[str]:
        self.set_options(direct=kwargs)
        options, nodes = (
            context.CLIARGS,
            [str(it) for term in terms for it in ([term] if isinstance(term, str) else term)],
        )
        limit = options.get("subset")
        hosts = nodes
        is_empty = self.get_option("or_controller") and nodes == ["all"] and not variables["groups"]["all"]
        on_controller = self.get_option("on_controller") or is_empty
        if on_controller:
            hosts = ["localhost", "all"] if limit else ["localhost"]
        if any(options.get(listing) for listing in _LISTINGS):
            return hosts
        inventory = inventory_of(self, variables["groups"])
        is_inventory_optional = on_controller and nodes == ["all"]
        has_nodes = is_inventory_optional or bool(inventory.get_hosts(nodes))
        inventory.subset(limit)
        command = CommandLine(
            playbooks=list(options.get("args", ())),
            pattern=",".join(nodes),
            has_nodes=has_nodes,
            limit=limit,
            has_hosts_within_limit=has_nodes and bool(inventory.get_hosts(hosts)),
            tags=set(options.get("tags", ())),
            skip_tags=set(options.get("skip_tags", ())),
            configured_tags={*constants.TAGS_RUN, *constants.TAGS_SKIP},
            start_at_task=options.get("start_at_task"),
        )
        try:
            require_verdict(self.get_option("playbook"), command)
        except UserError as error:
            refusal = str(error)
        else:
            return hosts
        raise AnsibleError(refusal)  # Within the handler, Ansible would print both errors.
