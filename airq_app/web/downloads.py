"""Convert tables to HTTP responses: a page of JSON or CSV, or a CSV file for Excel."""

import json
from typing import Any, Literal
from urllib.parse import quote

import pandas as pd
from fastapi import HTTPException, Request, Response
from pydantic import BaseModel, Field

from airq_core.export.csv_format import format_time_columns, to_csv


class TableQuery(BaseModel, extra="forbid"):
    """The base of the API's queries. Unknown parameters are rejected: ignoring one gives a plausible, wrong result."""

    format: Literal["json", "csv", "excel"] = Field("json", description="`excel` is CSV with a byte-order mark.")


async def reject_repeated_parameters(request: Request) -> None:
    """Raise a 422 if a query parameter occurs more than once, since FastAPI would silently use only the last value."""
    for name in request.query_params:
        if len(request.query_params.getlist(name)) > 1:
            raise HTTPException(422, f"{name}: Give it once. Ask for several in turn.")


def build_csv_response(table: pd.DataFrame, name: str, *, for_excel: bool) -> Response:
    """Build a download of `table` as `name`.csv. `for_excel` adds the byte-order mark that Excel needs for Chinese."""
    body = to_csv(table).encode("utf-8-sig" if for_excel else "utf-8")
    return Response(body, 200, build_attachment_header(f"{name}.csv"), "text/csv")


def build_attachment_header(filename: str) -> dict[str, str]:
    """Build the Content-Disposition header of a download named `filename`, which may be non-ASCII (RFC 6266)."""
    quoted = quote(filename, safe="")
    parameter = f'filename="{filename}"' if quoted == filename else f"filename*=UTF-8''{quoted}"
    return {"Content-Disposition": f"attachment; {parameter}"}


def build_page_response(request: Request, query: TableQuery, table: pd.DataFrame, **next_parameters: Any) -> Response:
    """Build the response for one page of an API table, in `query.format` and with a link to the next page.

    `next_parameters` are the query parameters that select the next page. A value of None marks the last page.
    """
    next_url = None
    if None not in next_parameters.values():
        url = request.url.include_query_params(**next_parameters)
        next_url = f"{url.path}?{url.query}"
    if query.format == "json":
        items = format_time_columns(table).to_json(orient="records", force_ascii=False)
        response = Response(f'{{"items":{items},"next":{json.dumps(next_url)}}}', media_type="application/json")
    else:
        table_name = request.url.path.rpartition("/")[2]
        response = build_csv_response(table, table_name, for_excel=query.format == "excel")
    if next_url:
        response.headers["Link"] = f'<{next_url}>; rel="next"'
    return response
