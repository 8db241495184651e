"""Follows a site's own links, to find every kind of page that a person can reach."""

import html
import re

LINK = re.compile(r'<a [^>]*href="(/[^"#]*)"')


def kind_of(path):
    """Pages that differ only in ids, sorting or filters are of one kind."""
    address, _, query = path.partition("?")
    return re.sub(r"\d+", "N", address), *re.findall(r"tab=[\w-]+", query)


def crawl(get):
    """Yields the address and the response of one page of each kind."""
    waiting, seen = ["/"], {kind_of("/")}
    while waiting:
        path = waiting.pop()
        response = get(path)
        if "text/html" not in response.headers["Content-Type"]:
            continue
        yield path, response
        for link in map(html.unescape, LINK.findall(response.text)):
            if kind_of(link) not in seen:
                seen.add(kind_of(link))
                waiting.append(link)
