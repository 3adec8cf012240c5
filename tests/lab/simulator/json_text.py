"""JSON for stand-ins that start often. Importing `json` would make each of them half as slow again."""

from _json import encode_basestring_ascii as _quoted


def indented(value, depth=0):
    """Nested dicts of texts and integers, laid out as JsonCpp does it."""
    if not isinstance(value, dict):
        return _quoted(value) if isinstance(value, str) else str(value)
    members = (f"{'   ' * (depth + 1)}{_quoted(key)} : {indented(value[key], depth + 1)}" for key in sorted(value))
    return "{\n" + ",\n".join(members) + f"\n{'   ' * depth}}}"
