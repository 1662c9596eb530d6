import json
import random
from email import message_from_bytes
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from app.tools.openapi.document import operations, parse
from app.tools.openapi.form import Form
from tests.conftest import outside
from tests.support.gateway import TOKEN, eventually
from tests.support.model import call, script
from tests.support.site import Site
from tests.support.transforms import pass_the_transforms

SHOP = """\
openapi: 3.0.3
servers: [{url: "{scheme}://unused.invalid/v1", variables: {scheme: {default: https}}}]
components:
  securitySchemes: {key: {type: apiKey, in: query, name: key}}
  parameters: {id: {name: id, in: path, schema: {type: string}}}
  schemas:
    Node:
      type: object
      required: [id, name]
      properties:
        id: {type: integer, readOnly: true}
        name: {type: string, nullable: true}
        country: {type: string, enum: [NO, SE]}
        children: {type: array, items: {$ref: "#/components/schemas/Node"}}
paths:
  /nodes/{id}:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      operationId: getNode
      parameters:
        - {name: tag, in: query, schema: {type: array, items: {type: string}}}
        - {name: ids, in: query, style: pipeDelimited, explode: false, schema: {type: array}}
        - {name: "page[size]", in: query, schema: {type: integer}}
        - {name: filter, in: query, style: deepObject, schema: {type: object}}
        - {name: id, in: query, schema: {type: boolean}}
        - {name: X-Trace, in: header, schema: {type: string}}
        - {name: x-shop, in: header, required: true, schema: {type: string}}
        - {name: session, in: cookie, schema: {type: string}}
    put:
      operationId: putNode
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Node"}}}}
    delete: {operationId: dropNode, tags: [admin]}
  /list:
    post: {requestBody: {content: {application/json: {schema: {type: array}}}}}
  /upload:
    post:
      operationId: upload
      requestBody:
        content:
          multipart/form-data:
            schema: {properties: {file: {type: array, items: {type: string, format: binary}}, note: {type: string}}}
  /split: {$ref: paths/split.yaml}
  /odd: {$ref: "#/openapi"}
  /pets:
    post:
      operationId: addPet
      parameters: [{name: where, in: query, schema: {type: object}}]
      requestBody:
        content:
          application/json:
            schema:
              oneOf: [{properties: {account: {type: integer}}}, {properties: {toy: {type: string}}}]
              discriminator: {propertyName: kind}
  /broken:
    get: {parameters: [{$ref: "other.yaml#/nothing"}]}
"""
OLD = {
    "swagger": "2.0",
    "basePath": "/old",
    "paths": {
        "/say": {
            "post": {
                "operationId": "say",
                "parameters": [
                    {"name": "text", "in": "formData", "type": "string", "required": True},
                    {"name": "to", "in": "formData", "type": "array", "items": {"type": "string"}},
                    {"name": "token", "in": "formData", "type": "string", "required": True},
                ],
            }
        }
    },
}
ENV = {"SHOP_KEY": "shop-secret-0123"}


@pytest.fixture(scope="module")
def site():
    with Site() as server:
        server.answers["/old.json"] = [(200, {}, json.dumps(OLD))]
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def shop(launch_once, site):
    keys = {
        "headers": {"X-Shop": "${SHOP_KEY}"},
        "parameters": {"key": "${SHOP_KEY}", "account": 42},
        "exclude": "admin",
    }
    apis = {
        "shop": {"spec": "shop.yaml", "base_url": f"{site.url}/v1/", **keys},
        "old": {"spec": f"{site.url}/old.json", "base_url": f"{site.url}/old", "parameters": {"token": "t"}},
        "plain": {"spec": f"{site.url}/old.json"},
        "junk": {"spec": "junk.json"},
        "unset": {"spec": "shop.yaml", "headers": {"A": "${NOT_SET}"}},
    }
    files = {"shop.yaml": "\ufeff" + SHOP.replace("\n", "\r\n"), "junk.json": '{"openapi": '}
    return launch_once({"openapi": apis}, {}, ENV, files=files)


def test_operations_become_tools_and_a_broken_one_fails_alone(shop):
    assert {name: tool["rule"] for name, tool in shop.tools().items()} == {
        "shop_getNode": "read_only",
        **dict.fromkeys(
            ["shop_putNode", "shop_post_list", "shop_upload", "shop_addPet", "old_say", "plain_say"], "ask"
        ),
    }
    report = shop.doctor()
    for said in (
        "GET /broken is left out",
        "/split is left out",
        "/odd is left out",
        "API junk: junk.json: it is not valid JSON",
        "NOT_SET is not set",
    ):
        assert said in report
    assert shop.get("/health")["status"] == "degraded"


def test_parameters_go_to_their_places_and_stay_text(shop, site):
    arguments = {"id": "a/b?c#d", "tag": ["x&y", "é"], "ids": [1, 2], "page_size": 5, "filter": {"a": {"b": 1}}}
    arguments |= {"id_query": True, "X-Trace": "t 1", "session": "s;1"}
    assert shop.use("shop_getNode", arguments)["content"] == '{"ok":true}'
    method, target, headers, _ = site.heard[-1]
    query = "tag=x%26y&tag=%C3%A9&ids=1%7C2&page%5Bsize%5D=5&filter%5Ba%5D%5Bb%5D=1&id=true&key=shop-secret-0123"
    assert (method, target) == ("GET", f"/v1/nodes/a%2Fb%3Fc%23d?{query}")
    assert (headers["x-trace"], headers["x-shop"], headers["cookie"]) == ("t 1", ENV["SHOP_KEY"], "session=s%3B1")
    assert (TOKEN in str(headers), ENV["SHOP_KEY"] in json.dumps(shop.model.requests[-1])) == (False, False)


@pytest.mark.parametrize(
    "arguments", [{"id": ".."}, {"id": ""}, {}, {"id": "a", "X-Trace": "a\r\nB: c"}, {"id": "a", "x-shop": "mine"}]
)
def test_bad_arguments_send_nothing(shop, site, arguments):
    before = len(site.heard)
    result = shop.use("shop_getNode", arguments)
    assert (result["status"], "It was not run" in result["content"], len(site.heard)) == ("failed", True, before)


def test_bodies_need_approval_and_are_written_as_the_api_wants(shop, site):
    node = {"name": None, "country": "NO", "children": [{"name": "leaf", "children": []}]}
    shop.approve("shop_putNode", {"id": "7", **node})
    assert (site.heard[-1].method, json.loads(site.heard[-1].body)) == ("PUT", node)
    assert "children[0]" in shop.use("shop_putNode", {"id": "7", "name": "a", "children": [{}]})["content"]
    shop.approve("shop_post_list", {"body": [1, "two"]})
    assert (site.heard[-1].body, site.heard[-1].headers["content-type"]) == (b'[1,"two"]', "application/json")
    shop.approve("old_say", {"text": "a b&c", "to": ["x", "y"]})
    assert site.at("/old/say")[-1].body == b"text=a%20b%26c&to=x,y&token=t"
    shop.approve("shop_upload", {"file": ["one\ntwo"], "note": "n"})
    assert parts_of(site.heard[-1]) == {"file": ("file", "one\ntwo"), "note": (None, "n")}


def test_fixed_parameters_win_and_a_write_follows_a_307(shop, site):
    site.answers["/v1/pets"] = [(307, {"location": "/v1/pets/"}, "")]
    site.answers["/v1/pets/"] = [(200, {}, f"next?key={ENV['SHOP_KEY']}")]
    result = shop.approve("shop_addPet", {"where": {"key": "mine", "a": 1}, "body": {"account": 1}})
    assert site.at("/v1/pets")[0].target == f"/v1/pets?a=1&key={ENV['SHOP_KEY']}"
    assert (site.at("/v1/pets/")[0].body, result["content"]) == (b'{"account":42}', "next?key=***")


def parts_of(heard):
    message = message_from_bytes(f"content-type: {heard.headers['content-type']}\n\n".encode() + heard.body)
    return {
        part.get_param("name", header="content-disposition"): (part.get_filename(), part.get_payload())
        for part in message.get_payload()
    }


def test_a_read_is_retried_and_a_write_is_not(shop, site):
    failing = [(503, {}, "busy"), (429, {"retry-after": "1"}, ""), (200, {"set-cookie": "who=me"}, "fine")]
    site.answers["/v1/nodes/r"], site.answers["/v1/nodes/w"] = list(failing), list(failing)
    site.answers["/v1/nodes/gone"] = [(404, {}, f"no such node for {ENV['SHOP_KEY']}")]
    assert (shop.use("shop_getNode", {"id": "r"})["content"], len(site.at("/v1/nodes/r"))) == ("fine", 3)
    assert shop.approve("shop_putNode", {"id": "w", "name": "a"})["status"] == "unknown"
    assert [heard.headers["cookie"] for heard in site.at("/v1/nodes/w")] == [None]
    assert shop.use("shop_getNode", {"id": "gone"})["content"] == "HTTP 404: no such node for ***"


def test_secrets_go_only_to_the_base_url(shop, site, launch):
    with Site() as other:
        site.answers["/v1/nodes/moved"] = [(302, {"location": f"{other.url}/x"}, "")]
        assert "not fetched" in shop.use("shop_getNode", {"id": "moved"})["content"]
        other.answers["/spec"] = [(200, {}, json.dumps(OLD | {"host": urlsplit(site.url).netloc, "schemes": ["http"]}))]
        gateway = launch({"openapi": {"far": {"spec": f"{other.url}/spec", "headers": {"X-Key": "k"}}}}, {})
        assert "set base_url" in gateway.http.post("/mcp/reload").json()["apis"][0]["error"]
        assert {(heard.target, heard.headers["x-key"]) for heard in other.heard} == {("/spec", None)}
        other.shutdown()


def test_a_document_that_is_late_or_gone(launch, site):
    site.answers["/late.json"] = [(503, {}, ""), (200, {}, json.dumps(OLD)), (200, {}, "<h1>Back soon</h1>")]
    gateway = launch({"openapi": {"late": {"spec": f"{site.url}/late.json"}}}, {})
    eventually(gateway.tools)
    stream = gateway.send(script(call(("late_say", {"text": "once", "token": "t"}))))
    request = stream.until("approval_required")
    gateway.restart().decide(request)
    assert gateway.attach(stream.run_id).finish().text == '{"ok":true}'
    assert [heard.body for heard in site.heard].count(b"text=once&token=t") == 1


def example_of(schema, root, rng):
    """A value that fits, or None if this is too simple to make one."""
    schema = root["$defs"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    kinds = schema.get("type", [])
    if schema.keys() & {"enum", "const", "oneOf", "anyOf", "allOf"}:
        return None
    if "string" in kinds:
        return str(rng.randrange(10**8, 10**9)) if "pattern" in schema else "a b/&=é"[: schema.get("maxLength")]
    return True if "boolean" in kinds else None


@pytest.mark.parametrize("name", ["openapi-discord", "swagger-slack"])
def test_every_operation_of_a_public_api(launch, site, name):
    path, rng = outside("TEST_DATA") / f"{name}.json", random.Random(0)
    document = parse(path.read_bytes())
    found = [operation for route in document["paths"] for operation in operations(document, route)]
    forms = [Form(operation, {}, {}) for operation in found]
    pass_the_transforms([form.schema for form in forms])
    config = {
        "openapi": {"api": {"spec": str(path), "base_url": site.url}},
        "approvals": [{"tools": "*", "rule": "allow"}],
    }
    gateway = launch(config, {})
    names, called = {tool["tool"]: name for name, tool in gateway.tools().items()}, 0
    assert len(names) == len(found) == {"openapi-discord": 242, "swagger-slack": 174}[name]
    for operation, form in zip(found, forms, strict=True):
        made = {key: example_of(part, form.schema, rng) for key, part in form.schema["properties"].items()}
        headers = {key: "a b" for key, parameter in form.keys.items() if parameter.place == "header" and made[key]}
        arguments = {key: value for key, value in made.items() if value is not None} | headers
        if gateway.use(names[operation.name], arguments)["status"] != "success":
            assert not arguments.keys() >= set(form.schema["required"]) or "minLength" in json.dumps(form.schema)
            continue
        heard, called = site.heard[-1], called + 1
        url, texts = urlsplit(heard.target), {k: "true" if v is True else v for k, v in arguments.items()}
        placed = {
            place: {p.name: texts[key] for key, p in form.keys.items() if p.place == place and key in texts}
            for place in ("path", "query", "header")
        }
        assert heard.method == operation.method.upper()
        assert [*map(unquote, url.path.split("/"))] == [s.format(**placed["path"]) for s in operation.path.split("/")]
        assert dict(parse_qsl(url.query)) == placed["query"]
        assert {header: heard.headers[header] for header in placed["header"]} == placed["header"]
        fields = {field: key for key, field in form.fields.items() if key in arguments}
        if fields and "json" in heard.headers["content-type"]:
            assert json.loads(heard.body) == {field: arguments[key] for field, key in fields.items()}
        elif fields and "multipart" in heard.headers["content-type"]:
            assert parts_of(heard).keys() == fields.keys()
        elif fields:
            assert dict(parse_qsl(heard.body.decode())) == {field: texts[key] for field, key in fields.items()}
    assert called > len(found) * 0.8
