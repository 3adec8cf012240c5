"""The shipped AWX templates."""

import json

from support.runs import PROJECT

EXPORT = json.loads((PROJECT / "awx" / "templates.json").read_text())
JOB_TEMPLATES = {template["name"].removeprefix("GPU cluster: "): template for template in EXPORT["job_templates"]}


def questions_of(template):
    return {question["variable"]: question for question in template["related"]["survey_spec"]["spec"]}
