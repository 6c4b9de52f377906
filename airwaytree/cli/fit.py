"""`airwaytree fit`: branching rules from masks or trees."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path

from airwaytree.cli import console
from airwaytree.cli.console import tell
from airwaytree.errors import InputError
from airwaytree.growth.space import GrowthSpace
from airwaytree.growth.termination import PRIORS, Terminations, fit_termination_weights, observe_terminations
from airwaytree.images import read_lungs
from airwaytree.morphometry import measure_bifurcations
from airwaytree.rules import EMISSIONS, ENGINES, LIKELIHOODS, Fit, fit_rules, write_model
from airwaytree.rules.fitting import DEFAULT_RULES, RESAMPLES, parse_rule_counts
from airwaytree.storage import as_table, write_table
from airwaytree.study import LoadedTree, load_trees
from airwaytree.study.guard import guarded, is_ours
from airwaytree.study.rule_study import RuleStudy, study_rules
from airwaytree.study.workers import available_cores


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="a mask, CT, tree .json or manifest, or a folder of them or results")
    add("--out", type=Path, required=True, metavar="DIR", help="where to write model.json and its tables")
    add("--rules", type=_rule_counts, default=DEFAULT_RULES, metavar="N|A-B", help="how many rules (default: 1-19)")
    add("--labels", help="the airway's label values or segment name, for masks")
    add("--workers", type=int, default=available_cores(), metavar="N", help="processes for masks (default: all cores)")
    add("--lowest-ratio", type=int, metavar="N", help="fit only the N cases with the lowest airway-to-lung ratio")
    add("--engine", choices=ENGINES, default="numpy", help="pyro is the paper's, and slower (default: numpy)")
    add("--likelihood", choices=LIKELIHOODS, help="path is the paper's, tree is exact (default: path-once)")
    add("--emission", choices=EMISSIONS, default="folded", help="gaussian is the paper's (default: folded)")
    add("--starts", type=int, default=10, metavar="N", help="random starts for each number of rules (default: 10)")
    add("--seed", type=int, default=0, metavar="N", help="for the split and the starts (default: 0)")
    add("--resamples", type=int, default=RESAMPLES, metavar="N", help="for the intervals; 0 for none (default: 60)")
    add("--report", action="store_true", help="also write fit.html, each case's shares, and a comparison of groups")
    add("--lung", metavar="MASK|manifest|built-in", help="also infer the termination weights, in these lungs")
    add("--source", metavar="TEXT", help="where the data came from, to keep in the model")
    add("--plot", action="store_true", help="draw the rules, transitions and BIC curve in rules.png")
    console.add_progress(parser)


def run(arguments: Namespace) -> None:
    out = arguments.out  # an earlier model's picture or page is never left beside this one
    arguments.plot |= is_ours(out / "rules.png")
    arguments.report |= is_ours(out / "fit.html")
    files = ["model.json", "rules.csv", "transitions.csv", "bic.csv", *["rules.png"] * arguments.plot]
    files += ["fit.html", "shares.csv", "groups.csv"] * arguments.report
    with guarded([out / name for name in files], map(Path, arguments.inputs)):
        _fit(arguments)


def _fit(arguments: Namespace) -> None:
    report = console.progress(arguments)
    cases = load_trees(
        arguments.inputs,
        arguments.labels,
        max(arguments.workers, 0),
        report,
        names=False,
        skipped=partial(print, file=sys.stderr),
    )
    for case in cases:
        tell(case.notes, case.case)
    if arguments.lowest_ratio is not None:
        cases = _with_lowest_ratio(cases, arguments.lowest_ratio)
    termination = _termination(cases, arguments.lung) if arguments.lung else {}
    fit = fit_rules(
        [measure_bifurcations(case.stored.tree) for case in cases],
        arguments.rules,
        [case.subject for case in cases],
        engine=arguments.engine,
        likelihood=arguments.likelihood,
        emission=arguments.emission,
        starts=arguments.starts,
        seed=arguments.seed,
        resamples=arguments.resamples,
        progress=report,
    )
    extras = {"source": arguments.source, "lowest_ratio": arguments.lowest_ratio, "termination": termination}
    provenance = fit.model.provenance | {key: value for key, value in extras.items() if value}
    fit = replace(fit, model=replace(fit.model, provenance=provenance))
    _write(arguments.out, fit, arguments.plot)
    if arguments.report:
        _write_report(arguments.out, fit, study_rules(cases, fit.model, arguments.seed))
    _summarise(fit, termination)
    print(f"Wrote {arguments.out / 'model.json'}")


def _rule_counts(text: str) -> range:
    try:
        return parse_rule_counts(text)
    except InputError as error:
        raise ArgumentTypeError(str(error)) from error


def _with_lowest_ratio(cases: list[LoadedTree], count: int) -> list[LoadedTree]:
    if not 1 <= count <= len(cases):
        raise InputError(f"--lowest-ratio must be from 1 to {len(cases)}, the number of cases.")
    if all(case.ratios.generations for case in cases):
        return sorted(cases, key=lambda case: case.ratios.generations or 0)[:count]
    if lacking := [case for case in cases if case.ratios.named_sites is None]:
        raise InputError(
            f"--lowest-ratio needs every case's airway-to-lung ratio, and {len(lacking)} have none, such as "
            f"{lacking[0].case}. {' '.join(lacking[0].ratios.reasons) or 'Give each a lung mask in a manifest.'}"
        )
    print("Selecting by the ratio at named sites, since some cases lack the paper's form.")
    return sorted(cases, key=lambda case: case.ratios.named_sites or 0)[:count]


def _termination(cases: list[LoadedTree], lung: str) -> dict[str, dict]:
    """The weights under each prior, and the share of these trees' own decisions that they explain."""
    shared = None if lung == "manifest" else GrowthSpace.of(None if lung == "built-in" else read_lungs(lung))
    observed = []
    for case in cases:
        if shared is None and case.lung_mask is None:
            raise InputError(f"{case.case} has no lung mask. Give it one in the manifest, or pass --lung MASK.")
        try:
            observed.append(observe_terminations(case.stored.tree, shared or read_lungs(str(case.lung_mask))))
        except InputError as error:
            raise error.within(case.source.name) from error
    fitted = {prior: fit_termination_weights(observed, prior) for prior in PRIORS}
    accuracy = Terminations.pooled(observed).accuracy
    return {prior: {"weights": w.round(4).tolist(), "accuracy": round(accuracy(w), 4)} for prior, w in fitted.items()}


def _write(folder: Path, fit: Fit, plot: bool) -> None:
    write_model(folder / "model.json", fit.model)
    write_table(folder / "rules.csv", fit.rule_table())
    write_table(folder / "transitions.csv", fit.transition_table())
    write_table(folder / "bic.csv", fit.bic_table())
    if plot:
        from airwaytree.report.rules_picture import write_fit_picture

        write_fit_picture(folder / "rules.png", fit)


def _write_report(folder: Path, fit: Fit, study: RuleStudy) -> None:
    from airwaytree.report.fit_page import write_fit_page

    write_table(folder / "shares.csv", as_table(study.shares))
    write_table(folder / "groups.csv", as_table(study.groups) or {"first": [], "second": []})
    write_fit_page(folder / "fit.html", fit, study)


def _summarise(fit: Fit, termination: dict[str, dict]) -> None:
    model, about = fit.model, fit.model.provenance
    print(*fit.conclusions(), sep="\n")
    print(f"Bifurcations: {about['bifurcations']}. Subjects: {about['subjects']}.")
    print("rule" + "".join(f"{angle:>16}" for angle in ("alpha1 (deg)", "alpha2 (deg)", "phi (deg)")))
    for rule, (means, stds) in enumerate(zip(model.means_deg, model.stds_deg, strict=True)):
        print(f"{rule:4}" + "".join(f"{mean:8.1f} +- {std:4.1f}" for mean, std in zip(means, stds, strict=True)))
    for prior, found in termination.items():
        print(f"Termination weights, prior {prior}: {found['weights']}, explaining {found['accuracy']:.1%} of tips")
    for note in fit.notes:
        print(f"Note: {note.message}")
