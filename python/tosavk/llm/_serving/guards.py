"""Who may make requests, and how large they may be."""

import hmac
import ipaddress
import re

from fastapi import Request

from .errors import ApiError

_LOCAL_HOST = re.compile(r"(localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1?\])(:\d+)?", re.IGNORECASE)


def require_access(request: Request, key: str | None) -> None:
    if key:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode("latin-1"), key.encode()):
            raise ApiError(401, "the API key is missing or wrong", "invalid_api_key")
    # A web page can point its own domain at loopback, but its requests still name that domain.
    elif is_loopback(request.scope["server"][0]) and not _LOCAL_HOST.fullmatch(
        request.headers.get("host", "")
    ):
        raise ApiError(403, "a server with no API key answers only to localhost and loopback addresses")


def is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


async def read_json(request: Request, most_bytes: int) -> bytearray:
    # A web page of another origin can send other types unasked, but this one only if we allow it.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise ApiError(415, "the content type must be application/json")
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > most_bytes:
            raise ApiError(413, f"the request has more than {most_bytes} bytes", "request_too_large")
    return body
