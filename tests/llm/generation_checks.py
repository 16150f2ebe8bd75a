"""What a generation_config does, against `generate` of transformers with the same one."""

import os
import re
import signal
import subprocess
import sys

import numpy as np
import openai
import pytest
import torch
import tosavk
import transformers
from tosavk.llm._generation.options import resolve
from tosavk.llm._generation.sampling import Sampler

from tests.llm.seeded import PROMPT, write_model
from tests.llm.test_sampling import require_distribution
from tests.llm.tokenizing import byte_tokenizer

TOKENS = [5, 9, 5, 9, 7, 5]


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    return write_model("llama", tmp_path_factory.mktemp("llama"), vocab_size=300, initializer_range=0.06)


def generate(module, prompt, config):
    config = transformers.GenerationConfig(
        **config, return_dict_in_generate=True, output_scores=True, output_logits=True
    )
    return module.generate(torch.tensor([prompt]), generation_config=config)


# Each is given the tokens that come with no setting, so that it can be sure to change them.
SETTINGS = {
    "penalty": lambda _: {"repetition_penalty": 1.3},
    "reward": lambda _: {"repetition_penalty": 0.3},
    "unigrams": lambda _: {"no_repeat_ngram_size": 1},
    "trigrams": lambda _: {"no_repeat_ngram_size": 3, "sequence_bias": [[[5], 3.0], [[9], 3.0]]},
    "suppress": lambda plain: {"suppress_tokens": plain[:2]},
    "begin": lambda plain: {"begin_suppress_tokens": plain[:9]},
    "words": lambda plain: {"bad_words_ids": [plain[2:5], [plain[9]], [299]], "eos_token_id": 299},
    "bias": lambda plain: {"sequence_bias": [[[7], 0.9], [[*plain[:2], 8], 9.0]], "repetition_penalty": 1.2},
    "least new": lambda _: {"min_new_tokens": 7, "eos_token_id": [3, 4], "sequence_bias": [[[4], 9.0]]},
    "least": lambda _: {"min_length": 11, "eos_token_id": 4, "sequence_bias": [[[4], 9.0]]},
    "last": lambda _: {"forced_eos_token_id": 299},
}


@pytest.mark.parametrize("name", SETTINGS)
def test_greedy_choices_are_those_of_transformers(module, name):
    def new_tokens(output):
        return output.sequences[0, len(TOKENS) :].tolist()

    plain = new_tokens(generate(module, TOKENS, {"max_new_tokens": 40}))
    config = SETTINGS[name](plain) | {"max_new_tokens": 40}
    output = generate(module, TOKENS, config)
    assert new_tokens(output) != plain
    ends = np.ravel(config.get("eos_token_id", [])).tolist()
    sampler = Sampler(resolve({}, config, len(TOKENS)), config, TOKENS, ends)
    assert sampler.needs_logits
    for logits in output.logits:
        sampler.append(sampler.choose(logits[0].numpy()))
    assert sampler.tokens == output.sequences[0].tolist()


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"temperature": 0.2, "top_p": 0.9},
        {"temperature": 0.3, "top_k": 0, "top_p": 0.6},
        {"temperature": 0.7, "top_k": 20, "top_p": 0.8, "repetition_penalty": 0.2},
        {"top_k": 0, "top_p": 0.5, "min_p": 0.5},
    ],
    ids=str,
)
def test_samples_have_the_distribution_of_transformers(module, config):
    config = config | {"do_sample": True, "max_new_tokens": 1}
    output = generate(module, TOKENS, config)
    sampler = Sampler(resolve({"seed": 0}, config, len(TOKENS)), config, TOKENS, [])
    logits = output.logits[0][0].numpy()
    require_distribution(
        [sampler.choose(logits) for _ in range(20_000)], output.scores[0][0].softmax(0).numpy()
    )


def test_the_command_serves_a_model_with_its_configuration(tmp_path):
    module, tokenizer = write_model("llama", tmp_path), byte_tokenizer()
    config = {"repetition_penalty": 1.5, "no_repeat_ngram_size": 2, "max_new_tokens": 30}
    transformers.GenerationConfig(**config).save_pretrained(tmp_path)
    prompt = tokenizer.encode(f"user: {PROMPT}\nassistant: ")
    expected = tokenizer.decode(generate(module, prompt, config).sequences[0, len(prompt) :])

    assert tosavk.llm.load(tmp_path)._model_type == "llama"  # It says how to parse tool calls.
    # PyTorch is installed here, and importing it would take most of the server's memory.
    watched = (
        "import atexit, runpy, signal, sys;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"  # A background job inherits "ignore".
        "atexit.register(lambda: 'torch' in sys.modules and print('imported torch', file=sys.stderr));"
        "runpy.run_module('tosavk.llm', {}, '__main__')"
    )
    command = [sys.executable, "-c", watched, tmp_path, "--weights", "float", "--serve", "--port", "0"]
    environment = os.environ | {"TOSAVK_API_KEY": "secret"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(
                found[0] for line in server.stderr if (found := re.search(r"http://127.0.0.1:\S+", line))
            )
            direct = openai.DefaultHttpxClient(trust_env=False)
            client = openai.OpenAI(base_url=url, api_key="secret", http_client=direct)
            messages = [{"role": "user", "content": PROMPT}]
            answer = client.chat.completions.create(model=str(tmp_path), messages=messages)
            assert answer.choices[0].message.content == expected
            with pytest.raises(openai.AuthenticationError):
                client.with_options(api_key="other").models.list()
        finally:
            server.send_signal(signal.SIGINT)
        assert (server.wait(60), server.stderr.read()) == (130, "")
