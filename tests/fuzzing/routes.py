"""The API's operations, read from its OpenAPI document, and a way to call them in process."""

import json
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from tests.fuzzing.values import USUAL, USUAL_IN_PATH, resolved, usual_for

# Every other route only records an address. Workers and senders use it, and none runs here.
EXCLUDED = {
    "POST /api/v1/settings/ldap/check": "It connects to the directory that the settings name.",
    "POST /api/v1/settings/oidc/check": "It connects to the provider that the settings name.",
    "POST /api/v1/settings/saml/check": "It fetches the metadata that the settings name.",
}


@dataclass
class Route:
    label: str
    # The schema of each field, by its place (path, query or body) and name.
    fields: dict
    # A request that the filled site accepts, by place and name.
    usual: dict

    @property
    def subject(self):
        return self.label.split("/")[3]

    @property
    def only_reads(self):
        return self.label.startswith("GET")

    def send(self, client, token, request):
        method, path = self.label.split()
        for name, value in request["path"].items():
            path = path.replace(f"{{{name}}}", quote(str(value), safe="", errors="surrogatepass"))
        query = request["query"]
        if isinstance(query, dict):
            query = urlencode(query, doseq=True, errors="surrogatepass")
        return client.open(
            path,
            method=method,
            query_string=str(query),
            data=None if method == "GET" else json.dumps(request["body"]),
            headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
        )


def routes_of(document):
    schemas = document["components"]["schemas"]
    found = [
        _route(f"{method.upper()} {path}", operation, schemas)
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    ]
    assert EXCLUDED.keys() <= {route.label for route in found}
    return sorted((r for r in found if r.label not in EXCLUDED), key=lambda route: route.label)


def _route(label, operation, schemas):
    parameters = operation.get("parameters", [])
    content = operation.get("requestBody", {}).get("content", {})
    body = resolved(content.get("application/json", {}).get("schema", {}), schemas)
    fields = {(p["in"], p["name"]): p["schema"] for p in parameters}
    fields |= {("body", name): field for name, field in body.get("properties", {}).items()}
    required = {p["name"] for p in parameters if p.get("required")} | set(body.get("required", ()))
    special, usual = usual_for(label), {"path": {}, "query": {}, "body": {}}
    for place, name in fields:
        if place == "path":
            usual[place][name] = special.get(name, USUAL_IN_PATH.get(name, 1))
        elif name in special or name in required:
            usual[place][name] = special.get(name, USUAL.get(name, "new"))
    return Route(label, fields, usual)
