"""The bodies of requests. A parameter that we lack may have only the value at which it does nothing."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, Json, model_validator

from .._generation.options import OPTION_NAMES, without_none


class _Object(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, body: Any) -> Any:
        """Clients write null for what they leave out."""
        return without_none(body) if isinstance(body, dict) else body


class _Lenient(_Object):
    """Clients send back the messages that they got, with whatever fields their library added."""

    model_config = ConfigDict(extra="ignore")


class _StreamOptions(_Lenient):
    include_usage: bool = False


class Body(_Object):
    model: str | None = None
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()

    max_tokens: int | None = Field(None, ge=1)
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None
    repetition_penalty: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    logit_bias: dict[Annotated[int, Field(strict=False)], float] | None = None
    stop: str | Annotated[list[str], Field(max_length=64)] | None = None
    seed: int | None = None

    n: Literal[1] = 1
    user: str | None = None

    def options(self) -> dict[str, Any]:
        options: dict[str, Any] = self.model_dump(include=set(OPTION_NAMES), exclude_none=True)
        if self.seed is not None:
            options["seed"] %= 2**64  # It may be negative here.
        return options


_Prompt = str | list[int]


class TextBody(Body):
    prompt: _Prompt | Annotated[list[_Prompt], Field(min_length=1, max_length=1)]
    max_tokens: int = Field(16, ge=1)

    best_of: Literal[1] = 1
    echo: Literal[False] = False
    suffix: Literal[""] = ""

    def only_prompt(self) -> Any:
        is_batch = isinstance(self.prompt, list) and self.prompt and not isinstance(self.prompt[0], int)
        return self.prompt[0] if is_batch else self.prompt


class _Part(_Lenient):
    type: Literal["text"]
    text: str


class _Call(_Lenient):
    name: str
    arguments: Json[Any]  # Templates take them parsed.


class _ToolCall(_Lenient):
    id: str | None = None
    type: Literal["function"] = "function"
    function: _Call


class _Message(_Lenient):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_Part] = ""
    reasoning_content: str | None = None
    name: str | None = None
    tool_calls: list[_ToolCall] = []
    tool_call_id: str | None = None

    @model_validator(mode="after")
    def _require_content(self) -> "_Message":
        if self.role != "assistant" and "content" not in self.model_fields_set:
            raise ValueError("it has no content")
        return self

    def for_template(self) -> dict[str, Any]:
        parts = [self.content] if isinstance(self.content, str) else [part.text for part in self.content]
        role = "system" if self.role == "developer" else self.role
        # Templates test whether a message has `tool_calls` at all.
        message = self.model_dump(exclude_none=True, exclude=None if self.tool_calls else {"tool_calls"})
        return {**message, "role": role, "content": "\n".join(parts)}


class _Function(_Lenient):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: Literal[False] = Field(False, exclude=True)


class _Tool(_Object):
    type: Literal["function"]
    function: _Function


class _ResponseFormat(_Lenient):
    type: Literal["text"]


class ChatBody(Body):
    messages: list[_Message] = Field(min_length=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    tools: list[_Tool] = []
    tool_choice: Literal["auto", "none"] = "auto"
    parallel_tool_calls: bool = True
    reasoning_effort: str | None = None
    chat_template_kwargs: dict[str, Any] = {}

    logprobs: Literal[False] = False
    top_logprobs: Literal[0] = 0
    response_format: _ResponseFormat | None = None
    modalities: list[Literal["text"]] = []

    # These have no bearing on an answer.
    metadata: Any = None
    store: Any = None
    service_tier: Any = None
    prompt_cache_key: Any = None
    prompt_cache_retention: Any = None
    safety_identifier: Any = None

    def options(self) -> dict[str, Any]:
        return super().options() | without_none({"max_tokens": self.max_completion_tokens})

    def offered_tools(self) -> list[dict[str, Any]]:
        return [tool.model_dump(exclude_none=True) for tool in self.tools if self.tool_choice == "auto"]

    def template_arguments(self) -> dict[str, Any]:
        own = {"tools": self.offered_tools(), "reasoning_effort": self.reasoning_effort}
        return self.chat_template_kwargs | {name: value for name, value in own.items() if value}
