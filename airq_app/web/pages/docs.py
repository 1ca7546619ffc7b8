"""The `/docs` page: the API's OpenAPI description, with runnable examples for a city in this store."""

from collections.abc import Mapping
from shlex import quote
from typing import Any

from fastapi import APIRouter, Request, Response

from airq_app.web.context import AppContext, CurrentContext, get_cached_place
from airq_app.web.rendering import render_page
from airq_app.web.view import build_url
from airq_core.clock import DAY
from airq_core.store.cities import list_cities_with_data, load_newest_observation_times

router = APIRouter()
Schema = Mapping[str, Any]
# By path: the parameters that each example adds to the required ones.
EXAMPLE_PARAMETERS: dict[str, list[dict[str, str]]] = {
    "/api/v1/observations": [{"resolution": "daily"}, {"start": "{day}", "end": "{day}", "format": "csv"}],
    "/api/v1/forecasts": [{"resolution": "daily", "variable": "aqi"}, {"variable": "pm25", "format": "csv"}],
    "/api/v1/scores": [{"resolution": "daily", "model": "published"}],
}


@router.get("/docs")
def show_docs_page(request: Request, context: CurrentContext) -> Response:
    """Render the API reference: each route's summary, example commands, parameters and columns."""
    example_values = _choose_example_values(context)
    curl = 'curl -H "Authorization: Bearer $AIRQ_DASHBOARD__SECRET"' if context.settings.dashboard.secret else "curl"
    base_url = str(request.base_url).rstrip("/")
    openapi = request.app.openapi()
    routes = []
    for path, methods in openapi["paths"].items():
        operation = methods["get"]
        parameters = sorted(operation.get("parameters", []), key=lambda parameter: not parameter["required"])
        required_names = [parameter["name"] for parameter in parameters if parameter["required"]]
        example_urls = _build_example_urls(path, required_names, example_values)
        columns = _get_column_schemas(operation, openapi["components"]["schemas"])
        route = {
            "path": path,
            "summary": operation["description"],
            "examples": {url: f"{curl} {quote(base_url + url)}" for url in example_urls},
            "parameters": [
                _describe_field(parameter["name"], parameter["schema"], parameter["required"])
                for parameter in parameters
            ],
            "columns": [_describe_field(name, schema) for name, schema in columns.items()],
        }
        routes.append(route)
    return render_page(request, "docs", routes=routes, responses=openapi["paths"]["/api/v1/cities"]["get"]["responses"])


def _choose_example_values(context: AppContext) -> dict[str, Any]:
    """Return the `city` and `day` for the examples: a watched or stored city, and the day before its newest hour."""
    with context.database.read() as connection:
        stored_cities = list_cities_with_data(connection)
        newest_hours = load_newest_observation_times(connection, "hourly")
    city = [*context.list_watched_cities(), *stored_cities, "北京"][0]
    day = newest_hours.get(city, context.clock()) - DAY
    # A code needs no escaping in a URL, and unlike pinyin it is never ambiguous.
    return {"city": get_cached_place(city).code or city, "day": f"{day:%Y-%m-%d}"}


def _build_example_urls(path: str, required_names: list[str], example_values: Mapping[str, Any]) -> list[str]:
    """Build a URL for each of the `EXAMPLE_PARAMETERS` of `path`, or one with only the required parameters."""
    required = {name: example_values[name] for name in required_names}
    urls = []
    for templates in EXAMPLE_PARAMETERS.get(path, [{}]):
        optional = {name: template.format(**example_values) for name, template in templates.items()}
        urls.append(build_url(path, **required, **optional))
    return urls


def _get_column_schemas(operation: Schema, schemas: Schema) -> Schema:
    """Return the JSON schema of each column or field that `operation` returns, or {} if it describes none."""

    def resolve_properties(reference: Schema) -> Schema:
        """Return the properties of the schema that `reference["$ref"]` points to, or {} without a reference."""
        return schemas[reference["$ref"].rpartition("/")[2]]["properties"] if "$ref" in reference else {}

    response_schema = operation["responses"]["200"]["content"].get("application/json", {}).get("schema", {})
    page_properties = resolve_properties(response_schema)
    return resolve_properties(page_properties["items"]["items"]) if "items" in page_properties else page_properties


def _describe_field(name: str, schema: Schema, required: bool = False) -> dict[str, Any]:
    """Convert the JSON `schema` of a parameter or column to a row with its allowed values, default and description."""
    variants = [variant for variant in schema.get("anyOf", [schema]) if variant.get("type") != "null"]
    descriptions = (variant.get("description") for variant in (schema, *variants))
    return {
        "name": name,
        "required": required,
        "allowed_values": ", ".join(map(_format_allowed_values, variants)),
        "default": schema.get("default"),
        "description": next(filter(None, descriptions), ""),
    }


def _format_allowed_values(schema: Schema) -> str:
    """Describe what `schema` allows: its enum values, its numeric range, or else its format or type."""
    if "enum" in schema:
        return ", ".join(schema["enum"])
    if "maximum" in schema:
        return f"{schema['minimum']:.0f}–{schema['maximum']:.0f}"
    return schema.get("format", schema["type"])
