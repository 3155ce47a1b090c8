"""`minifuser generate`."""

from __future__ import annotations

from rich.progress import track

from minifuser import jit
from minifuser.runtime.opencl.devices import choose_device
from minifuser_tui.examples.gpt2 import gpt2
from minifuser_tui.output import console, reporting_errors
from minifuser_tui.pretrained import load_gpt2


@reporting_errors()
def continue_prompt(prompt: str, name: str, count: int, numpy: bool, device: str | None) -> None:
    if not numpy:
        choose_device(device)  # A wrong device should fail before the download.
    model, errors = gpt2 if numpy else jit(gpt2, device=device), console(stderr=True)
    pretrained = load_gpt2(name)
    tokens = pretrained.tokens_after(prompt, count, model)
    shown = track(
        tokens, "Writing", count, console=errors, transient=True, disable=not errors.is_terminal
    )
    # One character may span several tokens, so they are decoded together.
    print(prompt + pretrained.tokenizer.decode(list(shown)))
