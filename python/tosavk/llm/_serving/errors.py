"""Errors in the form of OpenAI's API."""

import logging
from typing import Any

from pydantic import ValidationError
from starlette.exceptions import HTTPException

from ...errors import InputError


class ApiError(Exception):
    def __init__(self, status: int, message: str, code: str | None = None, param: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        kind = "server_error" if status >= 500 else "invalid_request_error"
        self.body: dict[str, Any] = {
            "error": {"message": message, "type": kind, "param": param, "code": code}
        }


def as_api_error(error: Exception) -> ApiError:
    match error:
        case ApiError():
            return error
        case HTTPException():
            return ApiError(error.status_code, error.detail)
        case InputError():
            return ApiError(400, str(error))
        case ValidationError():
            # Of a union's alternatives, the one that got furthest is the one that was meant.
            fault = max(error.errors(), key=lambda each: len(each["loc"]))
            place = ".".join(str(part) for part in fault["loc"] if str(part).replace("_", "").isalnum())[:200]
            cause = "this server lacks it" if fault["type"] == "extra_forbidden" else fault["msg"]
            return ApiError(400, f"{place or 'the body'}: {cause}", param=place or None)
    logging.getLogger("uvicorn.error").error("A request failed", exc_info=error)
    return ApiError(500, f"{type(error).__name__}: {error}")
