"""Enough of AWX's REST API on loopback for `awx import` to run against. It stores what is posted, and runs nothing."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

API = "/api/v2/"
_PROMPTS = [f"ask_{what}_on_launch" for what in ("inventory", "limit")]
_TEMPLATE = ["name", "description", "allow_simultaneous", "survey_enabled", *_PROMPTS]
# The fields that AWX takes in a POST. The client silently drops any other.
FIELDS = {
    "job_templates": [
        *_TEMPLATE,
        *("project", "playbook", "job_type", "diff_mode", "forks", "job_slice_count"),
        *("ask_job_slice_count_on_launch", "ask_credential_on_launch"),
    ],
    "workflow_job_templates": [*_TEMPLATE, "organization"],
    "workflow_job_template_nodes": ["identifier", "workflow_job_template", "unified_job_template"],
}
_FOREIGN_KEYS = ("organization", "project", "workflow_job_template", "unified_job_template")
_SUBLISTS = ("survey_spec", "workflow_nodes", "create_approval_template", "success_nodes", "always_nodes")
_RESOURCES = (
    *("me", "users", "organizations", "teams", "credential_types", "credentials", "notification_templates", "projects"),
    *("inventory_sources", "execution_environments", "applications", "schedules", "system_job_templates"),
    *("unified_job_templates", "inventory_updates", "project_updates", "jobs", *FIELDS),
)


class Awx:
    def __init__(self, organization, project):
        self.objects = {}  # by id
        self.attached = {}  # what was posted to (id, sublist)
        owner = self.create("organizations", {"name": organization})
        self.create("projects", {"name": project, "organization": owner["id"]})

    def create(self, resource, fields):
        number = len(self.objects) + 1
        if resource == "job_templates":
            fields = {**fields, "organization": self.objects[fields["project"]]["organization"]}
        url = f"{API}{resource}/{number}/"
        related = {key: self.objects[fields[key]]["url"] for key in _FOREIGN_KEYS if key in fields}
        related.update({name: f"{url}{name}/" for name in _SUBLISTS})
        self.objects[number] = {**fields, "id": number, "type": resource[:-1], "url": url, "related": related}
        return self.objects[number]

    def of_type(self, resource):
        return [it for it in self.objects.values() if it["type"] == resource[:-1]]

    def answer(self, method, path, query, body):
        resource, number, sublist = [*path.removeprefix(API).strip("/").split("/"), None, None][:3]
        if path == "/api/":
            return 200, {"current_version": API, "available_versions": {"v2": API}}
        if path == API:
            return 200, {"inventory": f"{API}inventories/", **{name: f"{API}{name}/" for name in _RESOURCES}}
        if sublist == "workflow_nodes":
            resource, number = "workflow_job_template_nodes", None
        elif sublist and method == "POST":
            self.attached.setdefault((int(number), sublist), []).append(body)
            return (204, None) if sublist.endswith("_nodes") else (200, {})
        elif sublist:
            return 200, _listing([self.objects[it["id"]] for it in self.attached.get((int(number), sublist), [])])
        if method == "OPTIONS":
            fields = {name: {"type": "id" if name in _FOREIGN_KEYS else "field"} for name in FIELDS.get(resource, ())}
            return 200, {"actions": {"POST": fields}}
        if method == "POST":
            return 201, self.create(resource, body)
        if number:
            return 200, self.objects[int(number)]
        wanted = {key: value for key, value in query.items() if key in ("name", "identifier")}
        return 200, _listing([it for it in self.of_type(resource) if wanted.items() <= it.items()])


def _listing(results):
    return {"count": len(results), "next": None, "previous": None, "results": results}


@contextlib.contextmanager
def serving(awx):
    """Yields the URL."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            url, sent = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length") or 0))
            status, answer = awx.answer(self.command, url.path, dict(parse_qsl(url.query)), json.loads(sent or "null"))
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Allow", "GET, POST, OPTIONS")
            self.end_headers()
            self.wfile.write(b"" if answer is None else json.dumps(answer).encode())

        do_GET = do_POST = do_OPTIONS = respond

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
