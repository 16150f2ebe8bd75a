"""The server, through the `openai` client, on loopback."""

import http.client
import json
import threading
import time
from contextlib import closing, contextmanager

import openai
import pytest
import tosavk
from tosavk.llm._generation.decoder import Decoder
from tosavk.llm._model_cache import Facts
from tosavk.llm._serving.queue import Job
from tosavk.llm._serving.server import listen, make_server

from tests.llm.scripted import scripted
from tests.llm.test_decoding import CONTEXT, FOLDER, GREEDY, PROMPT
from tests.llm.tokenizing import byte_tokenizer

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # The client says so of /v1/completions.

HELLO = [{"role": "user", "content": "Hello"}]
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]
CALL = '<tool_call>\n{"name": "weather", "arguments": {"city": "%s"}}\n</tool_call>'


@contextmanager
def serving(model, key=None, queue=4, defaults=()):
    server = make_server(model, name="org/m", key=key, queue=queue, defaults=dict(defaults))
    with listen("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            direct = openai.DefaultHttpxClient(trust_env=False)
            with openai.OpenAI(
                base_url=url, api_key=key or "none", max_retries=0, http_client=direct
            ) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


def chat(client, **arguments):
    return client.chat.completions.create(**{"model": "org/m", "messages": HELLO} | arguments)


def send(client, body, **headers):
    """As no well-behaved client would. It does not wait for the response."""
    connection = http.client.HTTPConnection("127.0.0.1", client.base_url.port, timeout=60)
    connection.request("POST", "/v1/completions", body, {"Content-Type": "application/json"} | headers)
    return closing(connection)


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture(scope="module")
def llama():
    model = tosavk.llm.LanguageModel(
        Decoder(FOLDER, Facts.read(FOLDER), CONTEXT, 16, tosavk.Device()), byte_tokenizer(), [], 256
    )
    with serving(model) as client:
        yield client


@pytest.fixture(scope="module")
def client():
    with serving(scripted("Né à Paris.")) as client:
        yield client


def test_a_completion_is_pytorchs_and_a_later_one_reuses_the_cache(llama):
    decode = byte_tokenizer().decode
    first = llama.completions.create(model="org/m", prompt=decode(PROMPT))
    assert (first.choices[0].text, first.choices[0].finish_reason) == (decode(GREEDY[:16]), "length")
    assert (first.usage.prompt_tokens, first.usage.completion_tokens, first.usage.total_tokens) == (
        21,
        16,
        37,
    )
    options = {"max_tokens": 1000, "stream": True, "stream_options": {"include_usage": True}}
    *chunks, last = llama.completions.create(model="org/m", prompt=[PROMPT + GREEDY[:20]], **options)
    assert "".join(chunk.choices[0].text for chunk in chunks).startswith(
        decode(GREEDY[20:70]).rstrip("\ufffd")
    )
    assert chunks[-1].choices[0].finish_reason == "length"
    assert last.usage.prompt_tokens_details.cached_tokens == 21 + 15
    assert last.usage.total_tokens == CONTEXT + 1


def test_options_reach_the_sampler(llama):
    def text(**options):
        return chat(llama, max_completion_tokens=8, **options).choices[0].message.content

    assert text(temperature=2, seed=-1) == text(temperature=2, seed=-1) != text()
    assert text(temperature=2, extra_body={"top_k": 1}) == text()
    assert text(logit_bias={byte_tokenizer().encode("x")[0]: 100}) == "x" * 8


def test_it_lists_its_model(client):
    assert [model.id for model in client.models.list()] == [client.models.retrieve("org/m").id] == ["org/m"]
    for ask in (
        lambda: chat(client, model="other"),
        lambda: client.embeddings.create(model="org/m", input=""),
    ):
        with pytest.raises(openai.NotFoundError) as caught:
            ask()
        assert caught.value.type == "invalid_request_error"


@pytest.mark.parametrize(
    ("options", "text", "reason", "count"),
    [
        (
            {"n": 1, "logprobs": None, "user": "me", "response_format": {"type": "text"}},
            "Né à Paris.",
            "stop",
            14,
        ),
        ({"max_tokens": 3}, "Né", "length", 3),
        ({"stop": [" Pa", "never"]}, "Né à", "stop", 9),
    ],
)
def test_a_chat_is_the_same_streamed_or_not(client, options, text, reason, count):
    whole = chat(client, **options)
    message = whole.choices[0].message
    assert (message.role, message.content, whole.choices[0].finish_reason) == ("assistant", text, reason)
    assert whole.usage.completion_tokens == count
    choices = [chunk.choices[0] for chunk in chat(client, stream=True, **options)]
    assert choices[0].delta.role == "assistant"
    assert "".join(choice.delta.content or "" for choice in choices) == text
    assert [choice.finish_reason for choice in choices] == [None] * (len(choices) - 1) + [reason]


def test_the_commands_options_are_defaults():
    with serving(scripted("abcd"), defaults={"max_tokens": 2, "top_p": None}) as client:
        assert chat(client).choices[0].message.content == "ab"
        assert chat(client, max_tokens=3).choices[0].message.content == "abc"


def test_tool_calls_and_reasoning_are_parsed_and_go_back_to_the_template():
    model = scripted(f"Hm.</think>\n\nWait.\n{CALL % 'Oslo'}\n{CALL % 'Rome'}", "qwen3")
    options = {"tools": TOOLS, "extra_body": {"chat_template_kwargs": {"enable_thinking": True}}}
    with serving(model) as client:
        with client.chat.completions.stream(model="org/m", messages=HELLO, **options) as stream:
            streamed = stream.get_final_completion()
        for completion in streamed, chat(client, **options):
            message = completion.choices[0].message
            assert completion.choices[0].finish_reason == "tool_calls"
            assert (message.reasoning_content, message.content) == ("Hm.", "Wait.")
            calls = [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls]
            assert calls == [("weather", {"city": "Oslo"}), ("weather", {"city": "Rome"})]
        assert model._decoder.prompts[-1].startswith(json.dumps(TOOLS))

        parts = [{"type": "text", "text": text} for text in "ab"]
        result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "Rain"}
        messages = [{"role": "developer", "content": parts}, message.model_dump(), result]
        chat(client, messages=messages, tools=TOOLS, tool_choice="none")
        expected = "system: a\nb\nassistant: Wait.weather(Oslo)weather(Rome)\ntool: Rain\n"
        assert model._decoder.prompts[-1].startswith(expected)

        (one,) = chat(client, parallel_tool_calls=False, **options).choices
        assert (len(one.message.tool_calls), one.finish_reason) == (1, "tool_calls")


@pytest.mark.parametrize("answer", ["So <tool_call>{oops}</tool_call> it is", 'So <tool_call>{"name": "wea'])
def test_a_malformed_tool_call_is_content(answer):
    with serving(scripted(answer, "qwen3")) as client:
        message = chat(client, tools=TOOLS).choices[0].message
        assert (message.content, message.tool_calls) == (answer, None)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ({"messages": []}, 400, "messages"),
        ({"messages": [{"role": "user"}]}, 400, "no content"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, 400, "content.0.type"),
        ({"messages": [*HELLO, {"role": "system", "content": ""}]}, 400, "system comes first"),
        ({"messages": [{"role": "user", "content": "a" * 2000}]}, 400, "context_length_exceeded"),
        ({"messages": [{"role": "user", "content": "a" * 20_000_000}]}, 413, "request_too_large"),
        ({"temperature": -1}, 400, "temperature"),
        ({"max_tokens": "many"}, 400, "max_tokens"),
        ({"stop": ""}, 400, "stop"),
        ({"logit_bias": {"9999": 1}}, 400, "logit_bias"),
        ({"n": 2}, 400, "n: "),
        ({"logprobs": True}, 400, "logprobs"),
        ({"response_format": {"type": "json_object"}}, 400, "response_format"),
        ({"tools": TOOLS, "tool_choice": "required"}, 400, "tool_choice"),
        ({"reasoning_effort": "low"}, 400, "reasoning_effort"),
        ({"extra_body": {"mirostat": 2}}, 400, "mirostat: this server lacks it"),
        ({"extra_body": {"chat_template_kwargs": {"chat_template": "{{ 1 }}"}}}, 400, "chat_template"),
    ],
)
def test_a_bad_request_gets_the_apis_error(client, arguments, status, cause, stream):
    with pytest.raises(openai.APIStatusError) as caught:
        chat(client, stream=stream, **arguments)
    assert (caught.value.status_code, caught.value.type) == (status, "invalid_request_error")
    assert cause in f"{caught.value.code} {caught.value.message}"


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        ('{"prompt": "a"}', {"Host": "localhost:1"}, 200),
        ('{"prompt": "a"}', {"Host": "localhost.example"}, 403),
        ('{"prompt": "a"}', {"Content-Type": "text/plain"}, 415),
        ('{"prompt": "a"', {}, 400),
        ('{"prompt": "\\ud800"}', {}, 400),
        ('{"prompt": "a", "temperature": NaN}', {}, 400),
        ('{"prompt": ["a", "b"]}', {}, 400),
        ('{"prompt": [-1]}', {}, 400),
        ("[" * 9999, {}, 400),
    ],
    ids=lambda value: str(value)[:40],
)
def test_what_a_web_page_or_a_broken_client_sends_is_refused(client, body, headers, status):
    with send(client, body, **headers) as connection:
        response = connection.getresponse()
        assert (response.status, "error" in json.load(response)) == (status, status != 200)


def test_a_key_guards_every_route():
    with serving(scripted("Yes"), key="secret") as client:
        assert chat(client, extra_headers={"Host": "proxy.example"}).choices[0].message.content == "Yes"
        stranger = client.with_options(api_key="secre")
        for ask in stranger.models.list, lambda: chat(stranger):
            with pytest.raises(openai.AuthenticationError):
                ask()


@pytest.mark.parametrize("stream", [False, True])
def test_a_failure_of_the_model_is_reported_and_the_next_request_is_served(stream, monkeypatch):
    def fail(*_):
        raise tosavk.DeviceError("lost")

    model = scripted("Yes")
    with serving(model, queue=0) as client:
        with monkeypatch.context() as patch, pytest.raises(openai.APIError, match="lost"):
            patch.setattr(model._decoder, "next_token", fail)
            list(chat(client, stream=stream))
        assert chat(client).choices[0].message.content == "Yes"


@pytest.mark.parametrize("stream", [False, True])
def test_requests_queue_up_to_the_limit_and_stop_when_their_client_goes(stream, monkeypatch):
    model, jobs = scripted("a" * 9), []
    decoder = model._decoder

    def start(job, *arguments, start=Job.start):
        start(job, *arguments)
        jobs.append(job)

    def request(prompt):
        return send(client, json.dumps({"prompt": prompt, "stream": stream}))

    monkeypatch.setattr(Job, "start", start)
    with serving(model, queue=1) as client:
        decoder.may_run.clear()
        with request("running"):
            assert decoder.is_running.wait(60)
            with request("queued"):
                wait_until(lambda: len(jobs) == 2)
                with pytest.raises(openai.RateLimitError, match="queue of 1 is full"):
                    chat(client)
            wait_until(jobs[1].is_done)
            waiting = client.completions.create(model="org/m", prompt="patient", stream=True)
        wait_until(jobs[0].is_done)
        decoder.may_run.set()
        assert "".join(chunk.choices[0].text for chunk in waiting) == "a" * 9
    assert (decoder.prompts, decoder.runs) == (["running", "patient"], 1 + 10)
