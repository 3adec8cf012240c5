"""ssh-keygen, for making a key. The public half is a hash of the private half."""

import base64
import hashlib
import os

from ..standin import Refusal, parse_options

_TYPES = {"ecdsa": "ecdsa-sha2-nistp256", "ed25519": "ssh-ed25519", "rsa": "ssh-rsa"}


def public_key(private_file):
    with open(private_file, encoding="ascii") as file:
        kind, secret = file.read().split()[1:3]
    return f"{kind} {base64.b64encode(hashlib.sha256(secret.encode()).digest()).decode()}"


def main(node, name, args):
    options, _ = parse_options(args, "-q", "-t -b -N -C -f", lambda word: Refusal(f"unknown option -- {word}"))
    if options.get("-t") not in _TYPES:
        raise Refusal(f"unknown key type {options.get('-t')}", 255)
    if "-f" not in options or "-N" not in options or os.path.exists(options["-f"]):
        raise Refusal("ssh-keygen would ask a question here, and has no terminal")
    with open(os.open(options["-f"], os.O_WRONLY | os.O_CREAT, 0o600), "w", encoding="ascii") as file:
        file.write(f"SIMULATED-PRIVATE-KEY {_TYPES[options['-t']]} {os.urandom(16).hex()}\n")
    with open(f"{options['-f']}.pub", "w", encoding="ascii") as file:
        file.write(f"{public_key(options['-f'])} {options.get('-C', f'root@{node.name}')}\n")
