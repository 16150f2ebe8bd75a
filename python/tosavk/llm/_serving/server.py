"""The routes, and the server that listens for them."""

import asyncio
import json
import socket
import sys
import time
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

import uvicorn
from fastapi import Depends, FastAPI, Request
from fastapi.responses import JSONResponse, Response, StreamingResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from ...errors import LimitError
from .._generation.options import resolve
from .._model import LanguageModel
from .completions import ChatCompletion, Completion, Object, TextCompletion
from .errors import ApiError, as_api_error
from .guards import is_loopback, read_json, require_access
from .queue import Job, Queue
from .requests import Body, ChatBody, TextBody

# The most that a body may have follows the context. That bounds the time to tokenize it.
_BASE_BYTES, _BYTES_PER_TOKEN = 256 << 10, 64


def listen(host: str, port: int) -> socket.socket:
    listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Each token goes out as it comes.
    return listener


def serve(
    model: LanguageModel,
    listener: socket.socket,
    *,
    name: str,
    key: str | None,
    queue: int,
    defaults: Mapping[str, Any],
) -> None:
    """Until a signal ends it. `defaults` are options for the requests that leave them out."""
    server = make_server(model, name=name, key=key, queue=queue, defaults=defaults)
    host, port = listener.getsockname()[:2]
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    notice = "" if key or is_loopback(host) else ", with no key, to anyone who can reach it"
    print(f"Serving {name} at http://{address}/v1{notice}", file=sys.stderr, flush=True)
    server.run([listener])


def make_server(
    model: LanguageModel, *, name: str, key: str | None, queue: int, defaults: Mapping[str, Any]
) -> uvicorn.Server:
    resolve(defaults, model.generation_config, 0)  # Or else every request would fail.
    routes = _Routes(model, name, Queue(queue), defaults)

    async def guard(request: Request) -> None:
        require_access(request, key)

    app = FastAPI(openapi_url=None, dependencies=[Depends(guard)])
    for kind in ApiError, HTTPException:
        app.add_exception_handler(kind, _error_response)
    app.get("/v1/models")(routes.models)
    app.get("/v1/models/{name:path}")(routes.model)
    app.post("/v1/completions")(routes.text)
    app.post("/v1/chat/completions")(routes.chat)
    return uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1))


class _Routes:
    def __init__(self, model: LanguageModel, name: str, queue: Queue, defaults: Mapping[str, Any]) -> None:
        self._model, self._name, self._queue, self._defaults = model, name, queue, defaults
        self._card = {"id": name, "object": "model", "created": int(time.time()), "owned_by": "tosavk"}
        self._watchers: set[asyncio.Task[None]] = set()  # The event loop holds its tasks only weakly.

    async def models(self) -> Response:
        return JSONResponse({"object": "list", "data": [self._card]})

    async def model(self, name: str) -> Response:
        self._require_name(name)
        return JSONResponse(self._card)

    async def text(self, request: Request) -> Response:
        return await self._complete(request, TextBody, TextCompletion)

    async def chat(self, request: Request) -> Response:
        return await self._complete(request, ChatBody, ChatCompletion)

    def _require_name(self, name: str | None) -> None:
        if name and name != self._name:
            raise ApiError(404, f"this server has only the model {self._name!r}", "model_not_found", "model")

    async def _complete(
        self, request: Request, schema: type[Body], kind: Callable[..., Completion]
    ) -> Response:
        try:
            data = await read_json(request, _BASE_BYTES + _BYTES_PER_TOKEN * self._model.context)
            body = schema.model_validate_json(data)
            self._require_name(body.model)
            job = self._queue.admit()
            watcher = asyncio.create_task(_cancel_when_gone(request, job))
            self._watchers.add(watcher)
            watcher.add_done_callback(self._watchers.discard)
            try:
                completion = await asyncio.to_thread(kind, self._model, self._name, self._defaults, body)
            except LimitError as error:
                raise ApiError(400, str(error), "context_length_exceeded") from error
            completion.generation.check = job.check
            job.start(self._queue.executor, completion.deltas)
            if body.stream:
                events = _events(completion, job, body.stream_options.include_usage)
                return StreamingResponse(events, media_type="text/event-stream")
            return JSONResponse(completion.whole([delta async for delta in job.items()]))
        except ClientDisconnect:
            return Response()
        except Exception as error:
            return await _error_response(request, error)


async def _cancel_when_gone(request: Request, job: Job) -> None:
    """With the body read, the only message left is that the client has gone or has its whole response."""
    try:
        await request.receive()
    finally:
        job.cancel()


async def _events(completion: Completion, job: Job, with_usage: bool) -> AsyncIterator[str]:
    def event(data: Object) -> str:
        return f"data: {json.dumps(data)}\n\n"

    try:
        for delta in completion.opening:
            yield event(completion.chunk(delta))
        async for delta in job.items():
            yield event(completion.chunk(delta))
        for chunk in completion.last_chunks(with_usage):
            yield event(chunk)
    except Exception as error:
        yield event(as_api_error(error).body)
    yield "data: [DONE]\n\n"


async def _error_response(_: Request, error: Exception) -> Response:
    refusal = as_api_error(error)
    return JSONResponse(refusal.body, refusal.status)
