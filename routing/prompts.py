"""Chooses which part of a long prompt a trained version reads, for the router and the controller alike.

A version must read prompts as it did in training. New ones find the request in a long prompt, as docs/methods.md
describes. Those that release 0.1.0 trained take the whole prompt for the request, and cut it from its start.
"""

from dataclasses import dataclass

from learning.encoder.prompts import request_of, start_and_end


@dataclass(frozen=True)
class PromptReader:
    finds_requests: bool = True

    def request(self, prompt: str) -> str:
        return request_of(prompt) if self.finds_requests else prompt

    def cut(self, text: str, characters: int) -> str:
        return start_and_end(text, characters) if self.finds_requests else text[:characters]
