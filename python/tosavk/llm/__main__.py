"""A chat in the terminal."""

import argparse
import re
import sys

from ..errors import Error, LimitError
from . import LanguageModel, load


def _limit(text: str) -> tuple[str, int]:
    name, _, value = text.partition("=")
    if not value.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=N")
    return name, int(value)


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m tosavk.llm",
        description="Chats with a Hugging Face model, or continues each line if it has no chat template. "
        "Ctrl-C stops an answer, and Ctrl-D ends the chat.",
    )
    parser.add_argument("model", metavar="MODEL", help="its name on the Hugging Face Hub, or its folder")
    parser.add_argument("--revision", help="a branch, a tag or a commit on the Hub; default: main")
    parser.add_argument("--weights", choices=["int8", "int4", "float"], default="int8", help="default: int8")
    parser.add_argument("--dtype", choices=["float16", "bfloat16", "float32"], help="what it computes in")
    parser.add_argument("--context", type=int, help="the most tokens in one chat")
    parser.add_argument("--max-tokens", type=int, default=512, help="the most in one answer; default: 512")
    parser.add_argument("--temperature", type=float, default=0, help="default: 0, which is greedy")
    parser.add_argument("--top-p", type=float, default=1)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--device", help='"gpu", "software", an index or part of a name')
    parser.add_argument(
        "--limit",
        type=_limit,
        action="append",
        default=[],
        metavar="NAME=N",
        help="changes a limit on the model",
    )
    return parser.parse_args()


def _answer(model: LanguageModel, messages: list[dict[str, str]], options: argparse.Namespace) -> None:
    """Prints the answer to the last message, and adds as much as there is of it."""
    settings = {name: getattr(options, name) for name in ("max_tokens", "temperature", "top_p", "seed")}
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


def main() -> int:
    options = _parse()
    try:
        weights = None if options.weights == "float" else options.weights
        model = load(
            options.model,
            revision=options.revision,
            weights=weights,
            dtype=options.dtype,
            context=options.context,
            device=options.device,
            limits=dict(options.limit),
        )
        messages: list[dict[str, str]] = []
        while True:
            if line := input("> " if sys.stdin.isatty() else "").strip():
                messages.append({"role": "user", "content": line})
                _answer(model, messages, options)
    except EOFError:
        return 0
    except KeyboardInterrupt:
        return 130
    except (Error, OSError, ImportError) as error:
        message = re.sub(r'limits={"(\w+)": N}', r"--limit \1=N", str(error))
        print(f"tosavk: {message}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
