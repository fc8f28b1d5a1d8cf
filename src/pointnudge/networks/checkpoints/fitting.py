"""Loading a checkpoint's tensors into someone's module, whatever wrappers either had when it was saved."""

import re
from collections import Counter

from torch import Tensor, nn

from pointnudge.data.classes import listed
from pointnudge.errors import PointnudgeError
from pointnudge.plugins import summary

_WRAPPER_PARTS = re.compile(r"(?<![^.])(_orig_mod|module|_fsdp_wrapped_module|_checkpoint_wrapped_module)\.")
_AVERAGES = re.compile(r"(?<![a-z])(ema|swa|teacher|momentum|averaged?)(?![a-z])")


def _bare(key: str) -> str:
    return _WRAPPER_PARTS.sub("", key)


def prefixes_by_fit(keys: list[str], wanted: set[str]) -> list[tuple[str, int]]:
    """Each prefix under which `keys` has some of the `wanted` ones, with their number, the fullest first."""
    cuts = [(key[:at], key[at:]) for key in keys for at in (0, *(dot.end() for dot in re.finditer(r"\.", key)))]
    found = Counter(prefix for prefix, rest in cuts if rest in wanted)
    return sorted(found.items(), key=lambda item: (-item[1], bool(_AVERAGES.search(item[0].lower())), item[0] != ""))


def load_into(module: nn.Module, weights: dict[str, Tensor], failure: str) -> tuple[str, ...]:
    """Fill every tensor of `module`, or raise an error that begins with `failure`. Returns notes on choices made."""
    own = {_bare(key): key for key in module.state_dict()}
    weights = {_bare(key): value for key, value in weights.items()}
    ranked = prefixes_by_fit(list(weights), set(own))
    prefix, count = ranked[0] if ranked else ("", 0)
    rivals = [name for name, number in ranked[1:] if number == count == len(own)]
    state = {key.removeprefix(prefix): value for key, value in weights.items() if key.startswith(prefix)}
    outer = _outer_prefix(set(own), state) if count < len(own) else ""
    state = {own.get(outer + key, key): value for key, value in state.items()}
    # Counters and losses may lie beside the weights. Another layer's weights mean that it is another network.
    ignored = {key for key in state.keys() - set(own.values()) if not is_layer(key)}
    try:
        module.load_state_dict({key: value for key, value in state.items() if key not in ignored})
    except RuntimeError as error:
        raise PointnudgeError(
            f"{failure}: {' '.join(str(error).split()).partition(': ')[2][:300] or summary(error)}"
        ) from error
    notes = [
        f"The checkpoint has several sets of weights; took those under {prefix!r}, not {rival!r}."
        for rival in rivals[:1]
    ]
    if ignored:
        notes.append(f"The module has no place for the checkpoint's {listed(sorted(ignored), 3)}.")
    return tuple(notes)


def _outer_prefix(own: set[str], state: dict[str, Tensor]) -> str:
    """The attribute under which a wrapper module holds the network that was saved, if it does."""
    ranked = prefixes_by_fit(sorted(own), set(state))
    return ranked[0][0] if ranked and ranked[0][1] == len(own) else ""


def is_layer(key: str) -> bool:
    is_training_aid = re.match(r"(\w*loss|criterion|\w*metric|\w*acc|optim|\w*ema\b|ema)", key.lower())
    return key.endswith((".weight", ".bias")) and not is_training_aid
