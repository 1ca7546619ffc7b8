"""The text of a refusal, which names every variable with a problem."""

from collections.abc import Callable, Mapping, Sequence

from airq_core.tabular.units import UNITS, get_unit_label
from airq_core.tabular.validation.dataset import ValidationProblem


def format_problems(
    problems: Sequence[ValidationProblem],
    headings: Mapping[str, str],
    format_declaration: Callable[[str, str], str],
    separator: str = " ",
) -> str:
    """Describe the problems and their remedies.

    `headings` maps variables to the names that the user knows. `format_declaration(variable, unit_label)` returns
    what the user writes to declare a unit.
    """
    causes = "; ".join(f"{headings[problem.variable]!r} {problem.cause}" for problem in problems)
    with_units = [problem for problem in problems if problem.units]
    sentences = [f"Its values look like another unit: {causes}." if with_units else f"Its column {causes}."]
    if with_units:
        declarations = [
            format_declaration(problem.variable, get_unit_label(problem.units[0])) for problem in with_units
        ]
        sentences.append(f"Check the units at the source. If they are these, add {separator.join(declarations)}.")
    for problem in problems:
        heading = headings[problem.variable]
        if len(problem.units) > 1:
            alternatives = " or ".join(map(get_unit_label, problem.units[1:]))
            sentences.append(f"The values of {heading!r} also fit {alternatives}.")
        if not problem.units and not problem.remedy:
            known = ", ".join(get_unit_label(unit) for unit in UNITS[problem.variable] if unit.isascii())
            declaration = format_declaration(problem.variable, "UNIT")
            sentences.append(f"Convert {heading!r}, or add {declaration} if its unit is one of {known}.")
    sentences += dict.fromkeys(problem.remedy for problem in problems if problem.remedy)
    return " ".join(sentences)
