"""The real Bash, with the PATH that it was given, which is inside the root."""

import os


def main(_node, name, args):
    os.execv("/bin/bash", [name, *args])
