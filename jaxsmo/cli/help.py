"""The command class: it groups help into sections, and rejects repeated options."""

import collections
import re
from typing import Any

import typer
from typer.core import TyperCommand

LIBSVM_FLAG_PATTERN = re.compile(r"-([stdgrcnpmebvq]|w[-+]?\d+)")
# Parameter names by section. Any other option is listed first, under "Options".
HELP_SECTIONS = {
    "Columns": "target labels test_labels id ignore categorical text weight group time missing na "
    "similar",
    "Model": "svm C nu epsilon quantile penalty loss bias scale class_weight multiclass "
    "probability intervals",
    "Kernel": "kernel gamma spread degree coef0",
    "Decision threshold": "positive threshold tune_threshold",
    "File format": "sheet rows encoding header separator quotes decimal dates",
    "Solver": "solver tol max_vectors batch seed time_limit resume",
    "Hardware": "device devices memory",
}


class GroupedCommand(TyperCommand):
    """A command whose help has sections."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            parameters: Any = self.make_parser(ctx).parse_args(list(args))[2]
        except typer.TyperException:
            if flag := next(filter(LIBSVM_FLAG_PATTERN.fullmatch, args), None):
                raise typer.BadParameter(
                    f"{flag} is one of LIBSVM's flags, which `jaxsmo svm-train` and `jaxsmo "
                    f"svm-predict` take; `jaxsmo {ctx.info_name} --help` lists this command's"
                ) from None
            raise
        for parameter, count in collections.Counter(parameters).items():
            if count > 1 and not (parameter.multiple or getattr(parameter, "is_flag", False)):
                raise typer.BadParameter(
                    f"it takes one value, but is given {count} times", ctx, parameter
                )
        return super().parse_args(ctx, args)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        titles = {name: title for title, names in HELP_SECTIONS.items() for name in names.split()}
        sections: dict[str, list[Any]] = {
            title: [] for title in ("Arguments", "Options", *HELP_SECTIONS)
        }
        for parameter in self.get_params(ctx):
            default = "Arguments" if parameter.param_type_name == "argument" else "Options"
            if record := parameter.get_help_record(ctx):
                sections[titles.get(parameter.name or "", default)].append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)
