"""OpenAI's API for one language model."""
