"""The root of the CLI. Its commands come from the catalogue, and load only when called."""

from typing import Any

import click

from sparsa_registry import Command, discover, resolve


class InputError(click.ClickException):
    exit_code = 2


class PluginGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(command.name for command in discover().every(Command))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        command = discover().get(Command, cmd_name)
        try:
            return resolve(command.target)
        except (ImportError, AttributeError) as error:
            raise ValueError(
                f"The command {cmd_name} failed to load: {error}. Reinstall {command.distribution}."
            ) from error

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands from their records, since loading them would import NumPy."""
        with formatter.section("Commands"):
            formatter.write_dl(sorted((c.name, c.summary) for c in discover().every(Command)))

    def invoke(self, ctx: click.Context) -> Any:
        """Report bad input or exhausted memory in any command as one line, with exit status 2."""
        try:
            return super().invoke(ctx)
        except ValueError as error:
            raise InputError(str(error)) from error
        except MemoryError as error:
            detail = f" ({' '.join(str(error).split())})" if str(error) else ""
            raise InputError(
                f"Out of memory{detail}. Free some memory, or raise the process's memory limit."
            ) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            message = f"{error.filename}: {error.strerror}."
            raise InputError(message if error.filename else str(error)) from error


@click.group(cls=PluginGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="sparsa")
def main() -> None:
    """Learn how to solve a problem, solve it, and check the answer."""
