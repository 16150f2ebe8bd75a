"""What a load asks of a conversion, and whether the model and the device can give that."""

from dataclasses import dataclass

from ..device import Device
from ..errors import InputError

_USUAL_CONTEXT = 4096


@dataclass(frozen=True)
class Request:
    context: int | None
    block: int
    device: Device

    def choose_context(self, source: str, longest: int) -> int:
        if self.context and self.context > longest:
            raise InputError(f"context must be at most {longest} for {source}, not {self.context}")
        return self.context or min(_USUAL_CONTEXT, longest)
