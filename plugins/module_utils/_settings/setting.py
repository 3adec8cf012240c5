"""What each setting provides. `flow` does the rest."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Mapping

from .._base.host import Host
from .actions import Action
from .plan import Plan


class Setting(ABC):
    name: str  # of the module, the tag and the entry in the record
    boot_order: int  # lower numbers run first at boot, and are restored last
    ineffective_hint = ""  # the usual reason for a change that is accepted but does not read back

    @abstractmethod
    def survey(self, host: Host) -> Plan:
        """Read the current values and work out the wanted ones. Writes nothing; raises SettingError."""

    @abstractmethod
    def actions(self, host: Host, values: Mapping[str, str]) -> list[Action]:
        """The steps that give targets these values, which are wanted or original ones."""

    def current(self, host: Host) -> dict[str, str]:
        """The values of the targets that exist, for a restore."""
        return self.survey(host).current

    def refusal(self, host: Host) -> str | None:
        """Why the wanted values must not be applied on this node."""
        return None

    def files(self, host: Host) -> dict[str, str]:
        """Files of ours that belong to the setting, by path. Restoring removes them."""
        return {}

    def boot_values(self, wanted: Mapping[str, str]) -> dict[str, str]:
        """Those of the wanted values that have to be set again at boot."""
        return dict(wanted)

    def boot_preamble(self, host: Host) -> list[str]:
        """Shell lines that run at boot before the actions, such as `boot.wait_for_driver`."""
        return []
