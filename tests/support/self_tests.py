"""Runs and reads self-tests through the API of a test's site."""

PATH = "/nodes/1/self-test"


def start(site, **body):
    status, answer = site.api("root", "POST", PATH, **body)
    assert status == 202, answer


def latest(site):
    return site.api("root", "GET", PATH)[1]["latest"]


def finish(site, step=10):
    """Lets time pass on an inline site until its self-test has ended, and returns that."""
    for _ in range(200):
        site.work()
        if (test := latest(site))["finished_at"]:
            site.work()
            return test
        site.advance(step)
    raise AssertionError(f"the self-test never ends: {test}")


def run(site, step=10, **body):
    start(site, **body)
    return finish(site, step)


def results(test, *keys):
    return [tuple(row[key] for key in keys) for row in test["results"]]
