"""The OpenAPI description, made from the routes."""

from importlib.metadata import version
from typing import Any

import msgspec

from stream_rec.http.errors import ErrorBody
from stream_rec.http.lookups import LOOKUPS
from stream_rec.http.parsing import table_fields
from stream_rec.http.placements import PlacementRequest, PlacementsBody
from stream_rec.http.routes import API_QUERIES, ApiQuery

_BEARER = {"type": "http", "scheme": "bearer"}
_ERRORS = {
    400: "A parameter is unknown, of the wrong type or past its limit.",
    401: "The token is missing or wrong.",
    403: "The token for personal data is needed; or no token is set, and the Host header does not name this machine.",
    404: "The model does not hold this id, or there is no such placement.",
    408: "The body came too slowly.",
    413: "The body is too large.",
    414: "The query string is too long.",
    503: "Overloaded, or no model is loaded yet. Retry after the `Retry-After` header's seconds.",
}


def _json(kind: type) -> dict[str, Any]:
    return {"application/json": {"schema": {"$ref": f"#/components/schemas/{kind.__name__}"}}}


def _operations(query: type[ApiQuery], schema: dict[str, Any]) -> dict[str, Any]:
    responses = {"200": {"description": "The answer.", "content": _json(query.body)}}
    responses |= {str(status): {"description": text, "content": _json(ErrorBody)} for status, text in _ERRORS.items()}
    shared: dict[str, Any] = {"summary": query.__doc__, "responses": responses}
    if query.is_personal:
        shared["security"] = [{"personalToken": []}]
    tables = table_fields(query)
    parameters = [
        {"name": name, "in": "query", "required": name in schema["required"], "schema": field}
        | ({"style": "deepObject", "explode": True} if name in tables else {})
        for name, field in schema["properties"].items()
    ]
    body = {"required": True, "content": _json(query)}
    return {
        "get": {"operationId": f"get{query.__name__}", "parameters": parameters, **shared},
        "post": {"operationId": f"post{query.__name__}", "requestBody": body, **shared},
    }


def _placement_paths(schemas: dict[str, Any]) -> dict[str, Any]:
    name = {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}
    listing = {
        "operationId": "getPlacements",
        "summary": "The placements in force.",
        "responses": {"200": {"description": "Their queries and rules.", "content": _json(PlacementsBody)}},
    }
    operations = _operations(PlacementRequest, schemas[PlacementRequest.__name__])
    return {"/v1/placements": {"get": listing}, f"/v1/{PlacementRequest.name}": {"parameters": [name], **operations}}


def openapi() -> dict[str, Any]:
    queries = (*API_QUERIES, *LOOKUPS)
    kinds = [*queries, *(query.body for query in queries), PlacementRequest, PlacementsBody, ErrorBody]
    _, schemas = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    for schema in schemas.values():
        for field in schema.get("properties", {}).values():
            field.pop("default", None)  # generators of clients take a field with a default for a required one
    paths = {f"/v1/{query.name}": _operations(query, schemas[query.__name__]) for query in queries}
    return {
        "openapi": "3.1.0",
        "info": {"title": "stream-rec", "version": version("stream-rec")},
        "paths": paths | _placement_paths(schemas),
        "components": {"schemas": schemas, "securitySchemes": {"token": _BEARER, "personalToken": _BEARER}},
        "security": [{"token": []}, {}],
    }
