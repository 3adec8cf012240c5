"""The kernel's IPv4 filter table: loaded as by iptables-restore --noflush, and walked as by a packet."""

from . import addresses

_BUILT_IN = ("INPUT", "FORWARD", "OUTPUT")
_VERDICTS = ("ACCEPT", "DROP", "REJECT")


class BadLine(ValueError):
    pass


class Table:
    def __init__(self, saved=""):
        self.policies = dict.fromkeys(_BUILT_IN, "ACCEPT")
        self.rules = {chain: [] for chain in _BUILT_IN}
        self.restore(saved)

    def save(self):
        chains = [*_BUILT_IN, *sorted(self.rules.keys() - set(_BUILT_IN))]
        declared = [f":{chain} {self.policies.get(chain, '-')} [0:0]" for chain in chains]
        rules = [f"-A {chain} {rule}" for chain in chains for rule in self.rules[chain]]
        return "\n".join(["*filter", *declared, *rules, "COMMIT", ""])

    def restore(self, text):
        for number, line in enumerate(text.splitlines(), 1):
            try:
                if line.startswith(":"):
                    self._declare(*line[1:].split()[:2])
                elif line.strip() not in ("", "*filter", "COMMIT") and not line.startswith("#"):
                    self._command(*line.split())
            except (KeyError, ValueError, TypeError):
                raise BadLine(number) from None

    def accepts(self, source, port):
        return (self._verdict("INPUT", source, port) or self.policies["INPUT"]) == "ACCEPT"

    def _declare(self, chain, policy):
        if chain in _BUILT_IN:
            self.policies[chain] = policy
        else:
            self.rules[chain] = []

    def _command(self, verb, chain, *words):
        rules = self.rules[chain]
        position = int(words[0]) - 1 if words and words[0].isdecimal() else None
        rule = " ".join(words[position is not None :])
        if verb in ("-A", "-I") and (words[-1] in _VERDICTS or words[-1] in self.rules):
            rules.insert(len(rules) if verb == "-A" else position or 0, rule)
        elif verb == "-D":
            rules.remove(rule)
        elif verb == "-F":
            rules.clear()
        elif verb == "-X" and not rules and not any(r.endswith(f"-j {chain}") for c in self.rules.values() for r in c):
            del self.rules[chain]
        else:
            raise ValueError(verb)

    def _verdict(self, chain, source, port):
        for rule in self.rules[chain]:
            words = rule.split()
            options = dict(zip(words[::2], words[1::2], strict=True))
            if _matches(options, source, port):
                target = options["-j"]
                if verdict := target if target in _VERDICTS else self._verdict(target, source, port):
                    return verdict
        return None


def _matches(options, source, port):
    return (
        options.get("-i") != "lo"
        and options.get("-p", "tcp") == "tcp"
        and "NEW" in options.get("--ctstate", "NEW")
        and options.get("--dport", str(port)) == str(port)
        and addresses.contains(options.get("-s", "0.0.0.0/0"), source)
    )
