"""The rules are those of JobTemplateSurveySpec in AWX's awx/api/views/__init__.py."""

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._options.durations import unit_of
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._options.spec import declared_options
from support.awx import EXPORT, JOB_TEMPLATES, questions_of
from support.runs import PROJECT

QUESTION_TYPES = {"text", "textarea", "password", "multiplechoice", "multiselect", "integer", "float"}
every_template = pytest.mark.parametrize(
    "template", [it for templates in EXPORT.values() for it in templates], ids=lambda it: it["name"]
)


@every_template
def test_surveys_follow_awxs_rules(template):
    survey = template["related"]["survey_spec"]

    assert [type(survey[key]) for key in ("name", "description", "spec")] == [str, str, list]
    assert 0 < len(survey["spec"]) == len(questions_of(template)), "a variable is asked twice"
    for question in survey["spec"]:
        assert [type(question[key]) for key in ("question_name", "variable", "required")] == [str, str, bool]
        assert question["type"] in QUESTION_TYPES
        assert all(isinstance(question.get(limit, 0), int) for limit in ("min", "max"))
        assert ("choices" in question) == (question["type"] == "multiplechoice")


@every_template
def test_every_question_sets_a_variable_that_exists(template):
    for variable, question in questions_of(template).items():
        assert question.get("choices") == declared_options()[variable].get("choices")
        assert question["type"] == "text" or not unit_of(variable), "AWX would refuse 4h for a number"


@every_template
def test_no_default_answer_overrides_the_inventory(template):
    assert not [question for question in questions_of(template).values() if "default" in question]


@every_template
def test_every_template_asks_for_the_size_of_the_cluster(template):
    assert template["survey_enabled"]
    assert questions_of(template)["readiness_node_count"]["required"]


def test_only_what_can_be_merged_offers_slicing_and_the_playbooks_exist():
    for template in JOB_TEMPLATES.values():
        assert template["job_slice_count"] == 1
        assert template["ask_job_slice_count_on_launch"] == (template["playbook"] == "cluster_ready.yml")
        assert (PROJECT / template["playbook"]).is_file()
