"""ufw, for incoming IPv4 rules."""

from .. import addresses, firewall
from ..firewall import ANYWHERE, TARGETS, Rule
from ..standin import Refusal

_SYNTAX = "ERROR: Invalid syntax"


def main(node, name, args):
    forced = args[:1] == ["--force"]
    verb, *rest = args[forced:] or [""]
    if verb in ("version", "--version"):
        print("ufw 0.36.1")
    elif verb == "status" and rest in ([], ["verbose"], ["numbered"]):
        print(_status(node, "".join(rest)))
    elif [verb, *rest] == ["show", "added"]:
        print("Added user rules (see 'ufw status' for running firewall):")
        print("\n".join(map(_as_command, firewall.read_rules(node))) or "(None)")
    elif verb == "enable" and not forced:
        raise Refusal("Command may disrupt existing ssh connections. Proceed with operation (y|n)? Aborted", 0, True)
    elif verb in ("enable", "disable") and not rest:
        node.write(firewall.CONFIG, firewall.config_text(verb == "enable"))
        firewall.reload(node)
        print(f"Firewall {'is active and enabled' if verb == 'enable' else 'stopped and disabled'} on system startup")
    elif verb == "reload" and not rest:
        firewall.reload(node)
        print("Firewall reloaded" if firewall.is_enabled(node) else "Firewall not enabled (skipping reload)")
    else:
        with node.changing():
            print(_edit(node, verb, rest))
            firewall.reload(node)


def _status(node, style):
    if not firewall.is_enabled(node):
        return "Status: inactive"
    lines = ["Status: active"]
    if style == "verbose":
        lines += ["Logging: on (low)", "Default: deny (incoming), allow (outgoing), disabled (routed)"]
        lines.append("New profiles: skip")
    indent = "     " if style == "numbered" else ""
    lines += ["", f"{indent}{'To':<27}{'Action':<12}From", f"{indent}{'--':<27}{'------':<12}----"]
    for number, rule in enumerate(firewall.read_rules(node), 1):
        to = ("Anywhere" if rule.port == "any" else rule.port) + f"/{rule.protocol}" * (rule.protocol != "any")
        source = "Anywhere" if rule.source == ANYWHERE else rule.source
        line = f"{to:<27}{rule.action.upper() + ' IN' * bool(style):<12}{source:<26}"
        lines.append(f"[{number:2}] " * bool(indent) + line + f" # {rule.comment}" * bool(rule.comment))
    return "\n".join([*lines, ""])


def _as_command(rule):
    if rule.source == ANYWHERE:
        match = rule.port + f"/{rule.protocol}" * (rule.protocol != "any")
    else:
        match = f"from {rule.source}" + f" to any port {rule.port}" * (rule.port != "any")
        match += f" proto {rule.protocol}" * (rule.protocol != "any")
    return f"ufw {rule.action} {match}" + f" comment '{rule.comment}'" * bool(rule.comment)


def _source(text):
    try:
        return ANYWHERE if text == "any" else addresses.network(text).removesuffix("/32")
    except ValueError:
        raise Refusal("ERROR: Bad source address") from None


def _parse_rule(words):
    action, *words = words or [""]
    words = words[words[:1] == ["in"] :]
    if words and words[0][:1].isdigit():
        port, _, protocol = words[0].partition("/")
        words = ["port", port, "proto", protocol or "any", *words[1:]]
    fields = dict(zip(words[::2], words[1::2], strict=False))
    known = fields.keys() <= {"from", "to", "port", "proto", "comment"} and fields.get("to", "any") == "any"
    if action not in TARGETS or len(words) % 2 or not fields or not known:
        raise Refusal(_SYNTAX)
    source = _source(fields.get("from", "any"))
    return Rule(action, fields.get("proto", "any"), fields.get("port", "any"), source, fields.get("comment", ""))


def _edit(node, verb, words):
    rules = firewall.read_rules(node)
    position = {"prepend": 0, "delete": None}.get(verb, len(rules))
    if verb == "insert":
        position = int(words.pop(0)) - 1 if words and words[0].isdecimal() else -1
        if not 0 <= position < len(rules):
            raise Refusal(f"ERROR: Invalid position '{position + 1}'")
    rule = _parse_rule(words if verb in ("prepend", "insert", "delete") else [verb, *words])
    same = next((other for other in rules if other.match == rule.match), None)
    if verb == "delete":
        if same is None or same.action != rule.action:
            return "Could not delete non-existent rule"
        rules.remove(same)
        outcome = "deleted"
    elif same is None:
        rules.insert(position, rule)
        outcome = "added" if verb in TARGETS else "inserted"
    elif verb not in TARGETS or same.as_tuple() == rule.as_tuple():
        return f"Skipping {'adding' if verb in TARGETS else 'inserting'} existing rule"
    else:
        rules[rules.index(same)] = rule
        outcome = "updated"
    node.write(firewall.RULES, firewall.rules_text(rules))
    return f"Rule {outcome}" if firewall.is_enabled(node) else "Rules updated"
