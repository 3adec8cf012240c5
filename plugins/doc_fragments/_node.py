# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  root:
    description:
      - The node's file system root. Under another root, paths, symbolic links and tools resolve only inside it.
    type: path
    default: /
  probe_timeout:
    description: Seconds that one command may take before it is given up.
    type: int
    default: 60
  tool_paths:
    description: Folders to search for tools before the usual ones.
    type: list
    elements: path
    default: []
  library_paths:
    description: Folders to put on E(LD_LIBRARY_PATH) for the tools.
    type: list
    elements: path
    default: []
"""
