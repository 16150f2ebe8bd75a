"""A chat in the terminal, or a server."""

import argparse
import os
import re
import sys
from typing import Any

from .. import _system
from ..errors import Error, LimitError
from . import LanguageModel, load
from ._generation.options import OPTION_NAMES


def _limit(text: str) -> tuple[str, int]:
    name, _, value = text.partition("=")
    if not value.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=N")
    return name, int(value)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 65535")
    return int(text)


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m tosavk.llm",
        description="Chats with a Hugging Face model, or continues each line if it has no chat template. "
        "Ctrl-C stops an answer, and Ctrl-D ends the chat.",
    )
    parser.add_argument(
        "model", metavar="MODEL", help="its name on the Hugging Face Hub, its folder or a GGUF file"
    )
    parser.add_argument("--gguf-file", metavar="FILE", help="a GGUF file in that repository or folder")
    parser.add_argument("--revision", help="a branch, a tag or a commit on the Hub; default: main")
    parser.add_argument("--weights", choices=["int8", "int4", "float"], default="int8", help="default: int8")
    parser.add_argument("--dtype", choices=["float16", "bfloat16", "float32"], help="what it computes in")
    parser.add_argument("--context", type=int, help="the most tokens in one chat")
    parser.add_argument("--device", help='"gpu", "software", an index or part of a name')
    parser.add_argument(
        "--limit",
        type=_limit,
        action="append",
        default=[],
        metavar="NAME=N",
        help="changes a limit on the model",
    )
    generating = parser.add_argument_group(
        "generating", "The defaults come from the model's generation_config."
    )
    generating.add_argument("--no-generation-config", action="store_true", help="leaves that aside")
    generating.add_argument("--max-tokens", type=int, help="the most in one answer")
    generating.add_argument("--temperature", type=float, help="0 is greedy")
    generating.add_argument("--top-k", type=int, help="0 is all tokens")
    for name in "--top-p", "--min-p", "--repetition-penalty":
        generating.add_argument(name, type=float)
    generating.add_argument("--stop", action="append", metavar="TEXT", help="ends an answer")
    generating.add_argument("--seed", type=int)
    serving = parser.add_argument_group("serving")
    serving.add_argument("--serve", action="store_true", help="speaks OpenAI's API, in place of the chat")
    serving.add_argument("--host", default="127.0.0.1", help="where to listen; default: 127.0.0.1")
    serving.add_argument("--port", type=_count, default=8000, help="0 is any that is free; default: 8000")
    serving.add_argument(
        "--api-key",
        default=os.environ.get("TOSAVK_API_KEY"),
        metavar="KEY",
        help="what clients must give; default: $TOSAVK_API_KEY, which other users cannot see",
    )
    serving.add_argument("--queue", type=_count, default=16, help="the most requests that wait; default: 16")
    serving.add_argument("--name", help="the model's name in the API; default: MODEL")
    options = parser.parse_args()
    if options.serve and "" in (options.api_key, options.host):
        parser.error("an empty API key or host would let anyone in")
    return options


def _answer(model: LanguageModel, messages: list[dict[str, str]], settings: dict[str, Any]) -> None:
    """Prints the answer to the last message, and adds as much as there is of it."""
    answer = {"role": "assistant", "content": ""}
    try:
        is_chat = model.tokenizer.chat_template is not None
        for text in (
            model.chat(messages, **settings)
            if is_chat
            else model.generate(messages[-1]["content"], **settings)
        ):
            print(text, end="", flush=True)
            answer["content"] += text
    except KeyboardInterrupt:
        pass
    except LimitError as error:
        print(f"\ntosavk: {error}. The chat starts afresh.", file=sys.stderr)
        messages.clear()
        return
    messages.append(answer)
    print(flush=True)
    print(f"[{model.speed}]", file=sys.stderr)


def _load(options: argparse.Namespace) -> LanguageModel:
    model = load(
        options.model,
        gguf_file=options.gguf_file,
        revision=options.revision,
        weights=None if options.weights == "float" else options.weights,
        dtype=options.dtype,
        context=options.context,
        device=options.device,
        limits=dict(options.limit),
    )
    if options.no_generation_config:
        model.generation_config.clear()
    return model


def _chat(options: argparse.Namespace, settings: dict[str, Any]) -> None:
    model = _load(options)
    if not model.generation_config.keys() & {"max_new_tokens", "max_length"}:
        model.generation_config["max_new_tokens"] = 512
    messages: list[dict[str, str]] = []
    while True:
        if line := input("> " if _system.is_terminal(sys.stdin) else "").strip():
            messages.append({"role": "user", "content": line})
            _answer(model, messages, settings)


def _serve(options: argparse.Namespace, settings: dict[str, Any]) -> None:
    from ._serving.server import listen, serve

    # A port that is taken should not cost a conversion first.
    with listen(options.host, options.port) as listener:
        name = options.name or options.model
        serve(
            _load(options), listener, name=name, key=options.api_key, queue=options.queue, defaults=settings
        )


def main() -> int:
    _system.use_utf8_streams()
    options = _parse()
    settings = {name: value for name, value in vars(options).items() if name in OPTION_NAMES}
    try:
        (_serve if options.serve else _chat)(options, settings)
        return 0
    except EOFError:
        return 0
    except KeyboardInterrupt:
        return 130
    except (Error, OSError, ImportError) as error:
        message = re.sub(r'limits={"(\w+)": N}', r"--limit \1=N", str(error))
        message = message.replace("remove it from `model.generation_config`", "give --no-generation-config")
        print(f"tosavk: {message}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
