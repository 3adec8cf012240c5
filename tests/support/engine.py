"""Runs and options for tests that play the engine's part themselves."""

from dataclasses import replace

from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.run import Run
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._options import validation
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._play.catalogue import CATALOGUE


def validate(given):
    return validation.validate(given, CATALOGUE.waivable)


def validate_all(given_by_node):
    return validation.validate_all(given_by_node, CATALOGUE.waivable)


def new_run(nodes, *arguments, **named):
    return Run(CATALOGUE, nodes, *arguments, **named)


def set_options(node_or_run, **values):
    for node in node_or_run.nodes.values() if isinstance(node_or_run, Run) else [node_or_run]:
        node.options = replace(node.options, **values)
