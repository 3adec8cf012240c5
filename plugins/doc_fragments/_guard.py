# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  ignore_busy:
    description:
      - Work on the node even if its accelerators are in use, or a scheduler has given it to someone or may do so.
      - Another run's O(lease) is still respected.
    type: bool
    default: false
  resident_processes:
    description: Shell patterns for the names of processes that hold an accelerator without making the node busy.
    type: list
    elements: str
    default: [nv-hostengine, dcgm-exporter, nvidia-persistenced, nv-fabricmanager, nvidia-imex, Xorg]
  slurm_job_id:
    description: The Slurm job that holds the node for this work, and so does not make it busy.
    type: str
  cordoned:
    description:
      - Says that Kubernetes has the node cordoned, with no pod on its accelerators. The node cannot find that out.
      - Without it, a node on which a kubelet runs is not loaded. The collection's playbooks ask the API and set it.
    type: bool
    default: false
  lease:
    description:
      - Keeps other runs off the node between this task and the next. The collection's playbooks set it.
      - Without it the module takes no lease, but does not work on a node that another run holds.
    type: dict
    suboptions:
      run:
        description: A name that is unique to the run.
        type: str
        required: true
      owner:
        description: Who to ask, shown to a run that is kept out.
        type: str
        default: ""
      process:
        description: Names the controller's process, so that a later run can see that it has ended.
        type: str
        default: ""
      duration_s:
        description: Seconds that the lease lasts unless it is renewed.
        type: int
        default: 1800
      replaces:
        description: A run that is known to have ended, whose lease is taken over.
        type: str
"""
