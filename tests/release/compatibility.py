"""Lists the changes that would break a program written against an earlier interface.

Each function yields one line for each breaking change. An addition is never one.
"""

from math import inf

UPPER_LIMITS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
LOWER_LIMITS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")


def missing_from(old, new, where=""):
    """Compares two JSON values. Objects in `new` may have more keys, and all else must be equal."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key in new:
                yield from missing_from(value, new[key], f"{where}.{key}")
            else:
                yield f"{where}.{key} is gone"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from missing_from(*pair, f"{where}[{index}]")
    elif old != new:
        yield f"{where} was {old!r} and is now {new!r}"


def command_breaks(old, new):
    """Compares two results of `interface.commands`."""
    for command, was in old.items():
        if command not in new:
            yield f"{command} is gone"
            continue
        for name, parameter in new[command].items():
            if parameter["required"] and not was.get(name, {}).get("required"):
                yield f"{command} {name} is now required"
        for name, parameter in was.items():
            where = f"{command} {name}"
            if name not in new[command]:
                yield f"{where} is gone"
                continue
            today = new[command][name]
            yield from missing_from(parameter["usage"], today["usage"], where)
            yield from _narrowed(parameter["values"], today["values"], where)


def openapi_breaks(old, new):
    """Compares two OpenAPI documents."""
    for kind, named in old["components"].items():
        for name in sorted(named.keys() - new["components"].get(kind, {}).keys()):
            yield f"components.{kind}.{name} is gone"
    requests = _Schemas(old, new, is_request=True)
    responses = _Schemas(old, new, is_request=False)
    for path, operations in old["paths"].items():
        for method, was in operations.items():
            where = f"{method.upper()} {path}"
            now = new["paths"].get(path, {}).get(method)
            if now is None:
                yield f"{where} is gone"
                continue
            names = {key: was[key] for key in ("operationId", "tags", "security") if key in was}
            yield from missing_from(names, now, where)
            yield from requests.compare(_parameters(was), _parameters(now), f"{where} parameters")
            body, new_body = was.get("requestBody", {}), now.get("requestBody", {})
            if new_body.get("required") and not body.get("required"):
                yield f"{where} now requires a body"
            yield from requests.compare_content(body, new_body, f"{where} request")
            for status, response in was["responses"].items():
                if status in now["responses"]:
                    today = now["responses"][status]
                    yield from responses.compare_content(response, today, f"{where} {status}")
                else:
                    yield f"{where} {status} is gone"


def _parameters(operation):
    """An operation's parameters, as the schema of one object."""
    named = {f"{each['in']}:{each['name']}": each for each in operation.get("parameters", ())}
    return {
        "properties": {name: each["schema"] for name, each in named.items()},
        "required": [name for name, each in named.items() if each.get("required")],
    }


class _Schemas:
    """Compares the schemas of two documents, as they are used in requests or in responses.

    A request must accept all that it accepted. A response must not hold a new type, such as null.
    """

    def __init__(self, old, new, *, is_request):
        self._old, self._new = old["components"]["schemas"], new["components"]["schemas"]
        self._is_request = is_request
        self._compared = set()

    def compare_content(self, old, new, where):
        for media_type, content in old.get("content", {}).items():
            if media_type in new.get("content", {}):
                today = new["content"][media_type]
                yield from self.compare(content.get("schema", {}), today.get("schema", {}), where)
            else:
                yield f"{where} {media_type} is gone"

    def compare(self, old, new, where):
        hidden = "readOnly" if self._is_request else "writeOnly"
        if new.get(hidden) and not old.get(hidden):
            yield f"{where} is now {hidden}"
        if self._is_request and old.get("readOnly"):
            return
        was, now = _by_type(old), _by_type(new)
        if self._is_request:
            changed = set() if "any" in now else was.keys() - now.keys()
        else:
            changed = set() if "any" in was else now.keys() - was.keys()
        if changed:
            yield f"{where} had the type {sorted(was)} and now has {sorted(now)}"
        for kind in sorted(was.keys() & now.keys()):
            if kind.startswith("#/"):
                yield from self._compare_named(kind.rpartition("/")[2])
            elif kind != "null":
                yield from self._compare_keywords(was[kind], now[kind], where)

    def _compare_named(self, name):
        if name not in self._compared:
            self._compared.add(name)
            yield from self.compare(self._old[name], self._new[name], name)

    def _compare_keywords(self, old, new, where):
        kept = {key: old[key] for key in ("format", "default") if key in old}
        yield from missing_from(kept, new, where)
        was_required, required = set(old.get("required", ())), set(new.get("required", ()))
        if self._is_request:
            yield from _narrowed(old, new, where)
            yield from (f"{where}.{name} is now required" for name in required - was_required)
        else:
            yield from _lost_choices(old, new.get("enum", ()), where)
            yield from (f"{where}.{name} is now optional" for name in was_required - required)
        for name, field in old.get("properties", {}).items():
            if name in new.get("properties", {}):
                yield from self.compare(field, new["properties"][name], f"{where}.{name}")
            else:
                yield f"{where}.{name} is gone"
        for key in ("items", "additionalProperties"):
            if isinstance(old.get(key), dict):
                if isinstance(new.get(key), dict):
                    yield from self.compare(old[key], new[key], f"{where}.{key}")
                else:
                    yield f"{where}.{key} is gone"


def _by_type(schema):
    """The alternatives that a schema allows, by their type or by the schema that they name."""
    if "anyOf" in schema:
        return {kind: each for part in schema["anyOf"] for kind, each in _by_type(part).items()}
    if "enum" in schema:
        return {"null" if value is None else "enum": schema for value in schema["enum"]}
    kinds = schema.get("$ref") or schema.get("type", "any")
    return dict.fromkeys([kinds] if isinstance(kinds, str) else kinds, schema)


def _narrowed(old, new, where):
    """Yields each way in which `new` accepts fewer values than `old`."""
    narrowed = [key for key in UPPER_LIMITS if new.get(key, inf) < old.get(key, inf)]
    narrowed += [key for key in LOWER_LIMITS if new.get(key, -inf) > old.get(key, -inf)]
    narrowed += [key for key in ("pattern", "format") if key in new and new[key] != old.get(key)]
    for key in narrowed:
        yield f"{where} had the {key} {old.get(key)} and now has {new[key]}"
    if "enum" in new:
        yield from _lost_choices(old, new["enum"], where)


def _lost_choices(old, choices, where):
    for value in old.get("enum", ()):
        if value is not None and value not in choices:
            yield f"{where} has lost the value {value!r}"
