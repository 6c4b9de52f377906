"""Fitting a model to a cohort: the split by subject, the random starts, and the choice of the number of rules."""

import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from airwaytree import __version__
from airwaytree.errors import InputError
from airwaytree.rules.assignment import typicality
from airwaytree.rules.em import ExpectationMaximisation, random_start, settle_on_folds
from airwaytree.rules.forest import Forest, Forks
from airwaytree.rules.inference import LIKELIHOODS, infer, observation_count
from airwaytree.rules.model import EMISSIONS, MAX_RULES, RuleModel
from airwaytree.tree import Note

ENGINES = ("numpy", "pyro")
DEFAULT_RULES = range(1, 20)
HELD_OUT_SHARE = 1 / 5
FEW_SUBJECTS = 10
_BIFURCATIONS_A_PARAMETER = 10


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


@dataclass(frozen=True, eq=False)
class Fit:
    model: RuleModel
    bic: dict[int, float]  # number of rules -> BIC of its best start; lower is better
    log_likelihoods: dict[int, list[float]]  # number of rules -> each start's, on the held-out subjects
    notes: tuple[Note, ...]

    def bic_table(self) -> dict[str, list[Any]]:
        return {
            "rules": list(self.bic),
            "bic": [round(bic, 2) for bic in self.bic.values()],
            "best_log_likelihood": [round(max(scores), 2) for scores in self.log_likelihoods.values()],
            "worst_log_likelihood": [round(min(scores), 2) for scores in self.log_likelihoods.values()],
        }


def parse_rule_counts(text: str) -> range:
    """The numbers of rules to try, from "3" or "2-8"."""
    match = re.fullmatch(r"(\d{1,3})(?:-(\d{1,3}))?", text.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]) <= MAX_RULES:
        raise InputError(f"{text!r} is not a number from 1 to {MAX_RULES}, or a rising range such as 2-8.")
    return range(int(match[1]), int(match[2] or match[1]) + 1)


def fit_rules(
    trees: Sequence[Forks],
    rules: int | Sequence[int] = DEFAULT_RULES,
    subjects: Sequence[str] | None = None,
    *,
    engine: str = "numpy",
    likelihood: str | None = None,
    emission: str = "folded",
    starts: int = 10,
    seed: int = 0,
    progress: Callable[[int, int, str], None] | None = None,
) -> Fit:
    """Fit branching rules to the bifurcations of some trees.

    A fifth of the `subjects` (default: one a tree) is held out, to pick the best start and, among `rules`, the
    number of rules. The winner is then fitted to everyone. The default `likelihood` is "path-once", or with the
    Pyro engine "path", the only one that it has. `progress` is called with (done, total, message).
    """
    from threadpoolctl import threadpool_limits

    method = Method(engine, likelihood or ("path" if engine == "pyro" else "path-once"), emission, starts, seed)
    trees, subjects, notes = _usable(trees, subjects)
    training, held_out = _split(trees, subjects, seed)
    counts = _rule_counts(rules, len(training))

    everyone = Forest.of(trees)
    with threadpool_limits(1):  # the matrices are so thin that threads only wait for each other
        best, scores = _search(training, held_out, counts, method, progress or (lambda *_: None))
        log_size = np.log(observation_count(held_out, method.likelihood))
        bic = {count: float(best[count].parameter_count * log_size - 2 * max(scores[count])) for count in counts}
        model = method.optimiser(everyone, rough=False)(best[min(bic, key=bic.__getitem__)])
        if emission == "folded":
            model = settle_on_folds(model, everyone)
    notes += _cautions(model, counts, len(set(subjects)), len(everyone))
    provenance = {
        "software": f"airwaytree {__version__}",
        "trees": len(trees),
        "subjects": len(set(subjects)),
        "bifurcations": len(everyone),
        **asdict(method),
        "bic": {str(count): round(value, 2) for count, value in bic.items()},
        "typicality": typicality(everyone, infer(everyone, model, "path-once").log_likelihood),
        "notes": [note.message for note in notes],
    }
    return Fit(replace(model.in_stable_order(), provenance=provenance), bic, scores, tuple(notes))


def _search(
    training: Forest, held_out: Forest, counts: list[int], method: Method, progress: Callable[[int, int, str], None]
) -> tuple[dict[int, RuleModel], dict[int, list[float]]]:
    """For each number of rules, the best start's model, and every start's held-out log-likelihood."""
    improve = method.optimiser(training, rough=True)
    best, scores = {}, {}
    for done, count in enumerate(counts):
        models = []
        for start in range(method.starts):
            rng = np.random.default_rng([method.seed, count, start])
            models.append(improve(random_start(training.angles, count, method.emission, rng)))
            progress(done * method.starts + start + 1, len(counts) * method.starts, f"Fitting {count} rules")
        scores[count] = [infer(held_out, model, method.likelihood).log_likelihood for model in models]
        best[count] = models[np.argmax(scores[count])]
    return best, scores


def _usable(trees: Sequence[Forks], subjects: Sequence[str] | None) -> tuple[list[Forks], list[str], list[Note]]:
    """The trees that have an angle below the carina, their subjects, and a note about any others."""
    subjects = [f"{index:09}" for index in range(len(trees))] if subjects is None else subjects
    if len(subjects) != len(trees):
        raise InputError(f"There are {len(trees)} trees but {len(subjects)} subjects. Give one subject a tree.")
    kept = [index for index, tree in enumerate(trees) if np.isfinite(tree.angles[tree.parents >= 0]).any()]
    if not kept:
        raise InputError("No tree has a bifurcation below the carina, so there is nothing to fit. Use deeper trees.")
    message = f"{len(trees) - len(kept)} of {len(trees)} trees have no bifurcation below the carina and were left out."
    notes = [Note("trees-left-out", message)] if len(kept) < len(trees) else []
    return [trees[index] for index in kept], [subjects[index] for index in kept], notes


def _split(trees: list[Forks], subjects: list[str], seed: int) -> tuple[Forest, Forest]:
    """The training and the held-out forest. A lone subject has to be both."""
    names = sorted(set(subjects))
    chosen = np.random.default_rng(seed).permutation(len(names))[: max(1, round(len(names) * HELD_OUT_SHARE))]
    held_out_names = {names[index] for index in chosen}
    held_out = [tree for tree, subject in zip(trees, subjects, strict=True) if subject in held_out_names]
    training = [tree for tree, subject in zip(trees, subjects, strict=True) if subject not in held_out_names]
    return Forest.of(training or held_out), Forest.of(held_out)


def _rule_counts(rules: int | Sequence[int], bifurcations: int) -> list[int]:
    counts = sorted({int(count) for count in np.atleast_1d(rules)})
    if not counts or counts[0] < 1 or counts[-1] > MAX_RULES:
        raise InputError(f"The number of rules must be from 1 to {MAX_RULES}.")
    if counts[0] > bifurcations:
        raise InputError(
            f"{counts[0]} rules cannot be fitted to {bifurcations} bifurcations. Ask for fewer rules, or add trees."
        )
    return [count for count in counts if count <= bifurcations]


def _cautions(model: RuleModel, counts: list[int], subjects: int, bifurcations: int) -> list[Note]:
    notes = []
    if subjects == 1:
        message = (
            "Fitted to one subject, so nothing could be held out. The rules describe this subject's "
            f"{bifurcations} bifurcations, and support no conclusion about anyone else or about how many rules exist."
        )
        notes.append(Note("one-subject", message))
    elif subjects < FEW_SUBJECTS:
        message = f"Fitted to only {subjects} subjects, so the rules and their number are provisional."
        notes.append(Note("few-subjects", message))
    if bifurcations < _BIFURCATIONS_A_PARAMETER * model.parameter_count:
        message = (
            f"{bifurcations} bifurcations are few for {model.parameter_count} parameters, so expect the rules to "
            "change with more trees."
        )
        notes.append(Note("few-bifurcations", message))
    if len(counts) > 1 and len(model) in (counts[0], counts[-1]) and len(model) > 1:
        message = f"The best number of rules, {len(model)}, is at the end of the range tried. Try a wider range."
        notes.append(Note("range-end", message))
    return notes
