"""Holds meta/report.schema.json to the report's types, and to what the library that reads it implements."""

import json
from typing import get_args, get_origin, get_type_hints, is_typeddict

import jsonschema
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.report_types import Report
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._store import json_file

SCHEMA = json.loads(json_file.SCHEMA_PATH.read_text())


def children(schema):
    """The schemas that this one holds, each with what it adds to a key's path."""
    yield from ((f".{key}", it) for key, it in schema.get("properties", {}).items())
    yield from (("[]", schema[key]) for key in ("items", "additionalProperties") if key in schema)
    yield from (("", it) for it in schema.get("allOf", ()))
    yield from (("", schema[key]) for key in ("if", "then") if key in schema)
    if "$ref" in schema:
        yield "", SCHEMA["$defs"][schema["$ref"].rpartition("/")[2]]


def subschemas(schema, path=""):
    yield path, schema
    for addition, child in children(schema):
        yield from subschemas(child, path + addition)


def typed_keys(hint, path=""):
    if is_typeddict(hint):
        for key, inner in get_type_hints(hint).items():
            yield f"{path}.{key}"
            yield from typed_keys(inner, f"{path}.{key}")
    for inner in get_args(hint):
        yield from typed_keys(inner, f"{path}[]" if get_origin(hint) in (list, dict) else path)


def test_the_types_have_the_keys_of_the_schema():
    described = {f"{path}.{key}" for path, schema in subschemas(SCHEMA) for key in schema.get("properties", ())}

    assert set(typed_keys(Report)) == described


def test_the_schema_means_the_same_in_draft_7():
    """fastjsonschema skips the keywords of later drafts, and those beside a $ref."""
    later = jsonschema.Draft202012Validator.VALIDATORS.keys() - jsonschema.Draft7Validator.VALIDATORS.keys()
    for path, schema in subschemas(SCHEMA):
        assert later.isdisjoint(schema), path
        assert "$ref" not in schema or schema.keys() <= {"$ref", "description"}, path
