"""A module whose options may hold secrets, which must reach neither the node's syslog nor its result.

Ansible's `no_log` on an environment would blank every `1` in the result, since it takes each value for a secret.
"""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from .known_secrets import KnownSecrets, secrets_in
from .secret_names import is_secret_name
from .secrets import MASK

_TEXTS = ("invocation", "output")


class DiscreetModule(AnsibleModule):
    def log(self, msg: str, log_args: dict[str, Any] | None = None) -> None:
        known = self._known()
        if log_args:
            # Written anew: Ansible has cut at each `@` by now, which hides a secret's name and leaves its end.
            options = _masked(self.params, known, True).items()
            msg = f"Invoked with {' '.join(f'{name}={value}' for name, value in options)}"
        super().log(known.mask(msg))  # Ansible takes `no_log` values out of the message only.

    def exit_json(self, **result: Any) -> None:
        super().exit_json(**self._shown(result))

    def fail_json(self, msg: str, **result: Any) -> None:
        super().fail_json(**self._shown({"msg": msg, **result}))

    def _known(self) -> KnownSecrets:
        return KnownSecrets(secrets_in(self.params))

    def _shown(self, result: dict[str, Any]) -> dict[str, Any]:
        shown: dict[str, Any] = _masked({**result, "invocation": {"module_args": self.params}}, self._known(), False)
        return shown


def _masked(value: Any, known: KnownSecrets, is_text: bool) -> Any:
    if isinstance(value, dict):
        return {
            key: MASK if item and is_secret_name(str(key)) else _masked(item, known, is_text or key in _TEXTS)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_masked(item, known, is_text) for item in value]
    # Any other single word is a name or a state that the controller compares, even if a secret is spelled alike.
    return known.mask(value) if isinstance(value, str) and (is_text or " " in value) else value
