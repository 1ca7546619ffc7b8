"""The types of the flows' parameters, with the descriptions that Prefect's UI shows."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

CitiesParameter = Annotated[
    list[str] | None, Field(description="Such as 北京, Beijing or 110000, or `all`. By default, the watched cities.")
]
AsOfParameter = Annotated[
    datetime | None, Field(description="Use stored data up to this hour, fetch nothing and notify nobody.")
]
