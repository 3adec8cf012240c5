"""Lets the tests' simulated nodes keep what they compile.

A module arrives as a zip of source files, which Python compiles twice on every call. That is half of what a playbook
test costs. `make demo`, `make bench` and the namespace hosts run without this.
"""

import _imp
import hashlib
import marshal
import os
import sys
import zipimport

_compile = getattr(zipimport, "_compile_source", None)


def _compile_once(pathname, source):
    kept = os.path.join(os.environ["COMPILED_FOLDER"], f"{hashlib.sha256(source).hexdigest()}.{sys.hexversion}")
    try:
        with open(kept, "rb") as file:
            code = marshal.loads(file.read())
    except FileNotFoundError:
        code = _compile(pathname, source)
        with open(f"{kept}.{os.getpid()}", "wb") as file:
            marshal.dump(code, file)
        os.replace(file.name, kept)
    _imp._fix_co_filename(code, pathname)
    return code


if _compile:
    zipimport._compile_source = _compile_once
