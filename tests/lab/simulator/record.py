"""Plain objects that can be stored. Importing `dataclasses` would triple the start-up time of every stand-in."""

import sys

_ENCODED = "record"


class Record:
    """Annotate the fields and give their defaults. A `list` or `dict` field without a default starts empty."""

    def __init__(self, **fields):
        declared = {name: kind for cls in type(self).__mro__[-2::-1] for name, kind in cls.__annotations__.items()}
        unknown = fields.keys() - declared.keys()
        if unknown:
            raise TypeError(f"{type(self).__name__} has no field {', '.join(sorted(unknown))}")
        for name, kind in declared.items():
            container = getattr(kind, "__origin__", kind)
            if container in (list, dict):
                setattr(self, name, container())
        vars(self).update(fields)

    def __repr__(self):
        return f"{type(self).__name__}({vars(self)})"


def encode(value):
    """Reduce records to types that `marshal` stores. Fields at their default are left out, so equal state is equal."""
    if isinstance(value, Record):
        kind = type(value)
        changed = {name: field for name, field in sorted(vars(value).items()) if field != getattr(kind, name, ...)}
        return (_ENCODED, kind.__module__.removeprefix(__package__), kind.__name__, encode(changed))
    if isinstance(value, dict):
        return {key: encode(item) for key, item in value.items()}
    return [encode(item) for item in value] if isinstance(value, list | tuple) else value


def decode(value):
    if isinstance(value, tuple):
        _, module, name, fields = value
        __import__(__package__ + module)
        record = object.__new__(getattr(sys.modules[__package__ + module], name))
        vars(record).update(decode(fields))
        return record
    if isinstance(value, dict):
        return {key: decode(item) for key, item in value.items()}
    return [decode(item) for item in value] if isinstance(value, list) else value
