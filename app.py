"""For `flask run` and WSGI servers. Consoles need `bookables web`, which adds WebSockets."""

from bookables.web import create_app

app = create_app()
