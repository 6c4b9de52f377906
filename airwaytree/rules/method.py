"""The choices that a fit is made with."""

from collections.abc import Callable
from dataclasses import dataclass

from airwaytree.errors import InputError
from airwaytree.rules.em import ExpectationMaximisation
from airwaytree.rules.forest import Forest
from airwaytree.rules.inference import LIKELIHOODS
from airwaytree.rules.model import EMISSIONS, RuleModel

ENGINES = ("numpy", "pyro")


@dataclass(frozen=True)
class Method:
    engine: str
    likelihood: str
    emission: str
    starts: int
    seed: int

    def __post_init__(self) -> None:
        for kind, choices in (("engine", ENGINES), ("likelihood", LIKELIHOODS), ("emission", EMISSIONS)):
            if getattr(self, kind) not in choices:
                raise InputError(f"There is no {kind} {getattr(self, kind)!r}. The choices are: {', '.join(choices)}.")
        if self.engine == "pyro" and self.likelihood != "path":
            raise InputError(f"The pyro engine has only the likelihood 'path'. Use numpy for {self.likelihood!r}.")
        if self.starts < 1 or self.seed < 0:
            raise InputError("Fitting needs at least one start, and a seed of 0 or more.")

    def optimiser(self, forest: Forest, rough: bool) -> Callable[[RuleModel], RuleModel]:
        """A function that takes a model to the nearest optimum: roughly, to rank starts, or precisely."""
        if self.engine == "numpy":
            return ExpectationMaximisation(forest, self.emission, self.likelihood, rough)
        try:
            from airwaytree.rules.variational import VariationalInference
        except ImportError as error:
            raise InputError(f"The pyro engine cannot start ({error}). Install torch and pyro-ppl.") from error
        return VariationalInference(forest, self.emission, self.seed, rough)
