"""sudo for a user who may not use it without a password."""

from ..standin import Refusal


def main(node, name, args):
    raise Refusal("sudo: a password is required")
