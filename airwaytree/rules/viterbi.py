"""The most probable rules. Arrays have a row a node."""

import numpy as np

from airwaytree.arrays import Floats, Indices
from airwaytree.rules.emissions import Emissions
from airwaytree.rules.forest import Forest
from airwaytree.rules.inference import chain_probabilities
from airwaytree.rules.model import RuleModel


def path_votes(forest: Forest, model: RuleModel, emissions: Emissions) -> Indices:
    """(N, R) how many of the paths through each node give it each rule, by the Viterbi algorithm on each path."""
    log_start, log_transition, best = _logs(model, emissions)
    best[forest.levels[0]] += log_start
    parents_rule = np.zeros(best.shape, dtype=np.intp)  # on the best way to each rule of each node
    for level in forest.levels[1:]:
        ways = best[forest.parents[level], :, None] + log_transition
        parents_rule[level] = ways.argmax(axis=1)
        best[level] += ways.max(axis=1)

    votes = np.zeros(best.shape, dtype=np.intp)
    votes[np.arange(len(forest)), best.argmax(axis=1)] = forest.path_ends
    for level in forest.levels[:0:-1]:
        np.add.at(votes, (forest.parents[level, None], parents_rule[level]), votes[level])
    return votes


def tree_viterbi(forest: Forest, model: RuleModel, emissions: Emissions) -> Indices:
    """(N,) the one assignment of rules to a whole tree that is most probable."""
    log_start, log_transition, best = _logs(model, emissions)
    for level in forest.levels[:0:-1]:
        np.add.at(best, forest.parents[level], (log_transition + best[level, None]).max(axis=2))

    rules = np.zeros(len(forest), dtype=np.intp)
    rules[forest.levels[0]] = (log_start + best[forest.levels[0]]).argmax(axis=1)
    for level in forest.levels[1:]:
        rules[level] = (log_transition[rules[forest.parents[level]]] + best[level]).argmax(axis=1)
    return rules


def _logs(model: RuleModel, emissions: Emissions) -> tuple[Floats, Floats, Floats]:
    start, transition = chain_probabilities(model)
    return np.log(start), np.log(transition), np.log(emissions.densities.T)
