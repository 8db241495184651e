"""Answers that a healthy API server will not give, from a stand-in for one."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from bookables.services.resources import clusters
from tests.support.clusters import kubeconfig
from tests.support.sites import campus


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = server.answers.pop(0)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def page(*names, more=None):
    nodes = [{"metadata": {"name": n}, "status": {"capacity": {"cpu": "1"}}} for n in names]
    return 200, {"items": nodes, "metadata": {"continue": more}}


def test_a_broken_list_is_partial_a_senseless_one_unknown_and_neither_loses_a_node(site, server):
    site.apply(campus(people=1))
    _, fleet = site.api("root", "POST", "/fleets", name="k", kind="kuberay", config="k.yaml")

    def after(*answers):
        server.answers = list(answers)
        with site.app.app_context():
            clusters.poll(fleet["id"])
        now = site.api("root", "GET", f"/fleets/{fleet['id']}")[1]
        return now["status"], now["node_count"], now["cards"], len(now["nodes"])

    assert after() == ("unknown", None, None, 0)
    assert "no file at" in site.notices("root", "host_down")[0]
    (folder := site.settings.home / "clusters").mkdir()
    address = {"server": f"http://127.0.0.1:{server.server_port}"}
    (folder / "k.yaml").write_text(kubeconfig(address, "reader"))
    assert after(page("a", more="1"), page("b")) == ("fresh", 2, 0, 2)
    assert after(page("a", more="1"), (410, {})) == ("partial", None, None, 2)
    assert after((200, "Welcome")) == ("unknown", None, None, 2)
