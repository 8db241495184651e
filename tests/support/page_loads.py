"""Loads a page whole, while other tests add and remove network interfaces."""


def load(page, path):
    """Chromium abandons its requests whenever this computer's addresses change, so this retries."""
    failures = []

    def note(request):
        failures.append(request.failure)

    page.on("requestfailed", note)
    for _ in range(5):
        failures.clear()
        page.goto(path, wait_until="networkidle")
        if "net::ERR_NETWORK_CHANGED" not in failures:
            break
        print(f"{path} is loaded again, since the network changed")
    page.remove_listener("requestfailed", note)
