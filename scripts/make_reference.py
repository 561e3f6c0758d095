"""Write docs/reference.md from the docstrings. A test checks that it is up to date."""

import dataclasses
import inspect
import re
import textwrap
from pathlib import Path

import jaxsmo
import jaxsmo.sklearn

INTRODUCTION = """\
# Reference

`python scripts/make_reference.py` writes this page from the docstrings. Each example runs as a
test, with `jax`, `jnp`, `np` and `jaxsmo` imported, a matrix `X` of shape (80, 4), and labels
`y` of ±1.
"""
# Members that only jaxsmo itself calls.
INTERNAL = set(
    """as_features bound_rounding check_calibrated class_numbers clip_to_feasible compute_fixed_rho
    config_fields weight_matrix has_l1_penalty
    compute_matrix compute_tile cut depends_on_data estimate_cost estimate_rounding fill_defaults
    find_asymmetry find_worst from_scores group input_schema input_spec is_pairwise machine_coefs
    resolve_gamma scale_tolerance scaled select sign sum_groups budget with_schema xp""".split()  # noqa: SIM905
)


def get_section(public):
    if inspect.isfunction(public):
        return "Functions"
    base_classes = jaxsmo.Formulation, jaxsmo.Kernel, jaxsmo.Solver
    if base_class := next(
        (base_class for base_class in base_classes if issubclass(public, base_class)), None
    ):
        return f"{base_class.__name__}s"
    return "Errors" if issubclass(public, BaseException) else "Models and results"


def format_signature(public):
    """The name with its parameters and their defaults, if users call it."""
    takes_settings = (
        dataclasses.is_dataclass(public) and get_section(public) != "Models and results"
    )
    if not (inspect.isfunction(public) or takes_settings):
        return public.__name__
    signature = inspect.signature(public)
    parameters = [entry.replace(annotation=entry.empty) for entry in signature.parameters.values()]
    return f"{public.__name__}{inspect.Signature(parameters)}"


def iterate_paragraphs(public):
    for block in inspect.getdoc(public).split("\n\n"):
        title, _, body = block.partition(":\n")
        body = textwrap.dedent(body)
        if title == "Example":
            yield f"```pycon\n{body}\n```"
        elif title in ("Args", "Raises"):
            yield f"**{title}**\n\n" + re.sub(r"^(\S+):", r"- `\1`:", body, flags=re.M)
        else:
            yield f"**Returns** {body}" if title == "Returns" else block


def iterate_members(public):
    """A line for each documented method and property that the class itself defines."""
    for name, member in vars(public).items() if inspect.isclass(public) else ():
        callable_or_property = inspect.isfunction(member) or isinstance(member, property)
        if callable_or_property and name not in INTERNAL and name[0] != "_" and member.__doc__:
            yield f"- `.{name}`: {member.__doc__.splitlines()[0]}"


def format_entry(public):
    signature = textwrap.indent(
        textwrap.fill(format_signature(public), 96, subsequent_indent="    "), "    "
    )
    parts = (
        f"### {public.__name__}",
        signature,
        *iterate_paragraphs(public),
        "\n".join(iterate_members(public)),
    )
    return "\n\n".join(filter(None, parts))


def build_reference():
    titles = "Functions", "Formulations", "Kernels", "Solvers", "Models and results", "Errors"
    public_objects = [getattr(jaxsmo, name) for name in jaxsmo.__all__]
    sections = {
        title: [entry for entry in public_objects if get_section(entry) == title]
        for title in titles
    }
    sections["jaxsmo.sklearn"] = [getattr(jaxsmo.sklearn, name) for name in jaxsmo.sklearn.__all__]
    texts = (
        "\n\n".join([f"## {title}", *map(format_entry, members)])
        for title, members in sections.items()
    )
    return "\n".join([INTRODUCTION, "\n\n".join(texts), ""])


if __name__ == "__main__":
    (Path(__file__).parent.parent / "docs" / "reference.md").write_text(build_reference())
