"""What research code expects around it: its repository on the path, old names, CUDA, and CUDA extensions."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import torch

from pointnudge.devices import is_out_of_memory
from pointnudge.repositories import Repository
from pointnudge.victims.cuda_redirect import cuda_redirected
from pointnudge.victims.old_names import is_for_an_old_name, old_names
from pointnudge.victims.stand_ins import standing_in


@dataclass
class Surroundings:
    """They are all there while a model is loaded. A pass gets only those that it has failed without."""

    repository: Repository = field(default_factory=Repository)
    imports: bool = False
    cuda: bool = False
    redirected_to: set[str] = field(default_factory=set)

    @contextmanager
    def entered(self, device: torch.device, *, imports: bool = True, cuda: bool = True) -> Iterator[None]:
        with ExitStack() as stack:
            if imports:
                stack.enter_context(self.repository.importable())
                stack.enter_context(standing_in(self.repository.stood_in))
                stack.enter_context(old_names())
            if cuda:
                stack.enter_context(cuda_redirected(device, self.redirected_to))
            yield

    def run[Result](self, call: Callable[[], Result], device: torch.device) -> Result:
        try:
            if not (self.imports or self.cuda):
                return call()
            with self.entered(device, imports=self.imports, cuda=self.cuda):
                return call()
        except Exception as error:
            if (isinstance(error, ImportError) or is_for_an_old_name(error)) and not self.imports:
                self.imports = True
            elif re.search("cuda|nvidia", str(error), re.IGNORECASE) and not self.cuda and not is_out_of_memory(error):
                self.cuda = True
            else:
                raise
        return self.run(call, device)

    def notes(self) -> list[str]:
        missing = [
            f"{name} is not installed, so pointnudge's ops stand in for it."
            for name in sorted(self.repository.stood_in)
        ]
        missing += [
            f"{name} is not installed; the model's code imports it, and runs without."
            for name in sorted(self.repository.absent)
        ]
        return missing + [
            f"The model's code asks for CUDA, and runs on {name} instead." for name in sorted(self.redirected_to)
        ]
