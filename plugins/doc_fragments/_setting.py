# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  state:
    description:
      - V(applied) records the original values on the node, applies the setting, reads it back and repeats it at boot.
      - V(restored) returns to the values first recorded, and removes the setting's files.
    type: str
    choices: [applied, restored]
    default: applied
  persist:
    description:
      - With V(changed), a node that is already right and that this module never changed is left without any file.
      - With V(always), the setting is repeated at boot there too. That suits nodes that were tuned by hand.
    type: str
    choices: [changed, always]
    default: changed
attributes:
  check_mode:
    description: Reports what would change, and writes nothing.
    support: full
  diff_mode:
    description: Shows the values before and after, and the files that are written or removed.
    support: full
  idempotent:
    description: A second run changes nothing.
    support: full
notes:
  - Needs root.
  - Fails without a change, and returns RV(busy), if the node is in use.
  - Never reloads systemd and never restarts a service.
"""
