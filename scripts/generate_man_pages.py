"""Writes the man pages of the installed Fumehood. Run it with that installation's Python.

Usage: python scripts/generate_man_pages.py FOLDER

They go into FOLDER/man1 and FOLDER/man5. Synopses, options and examples come from the commands' own parsers,
the policy file's keys from the table of rules, and the prose from docs/reference/commands.md.
"""

import argparse
import json
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from fumehood.base.version import VERSION
from fumehood.cli.help import ABOUT, EXAMPLES
from fumehood.cli.syntax import Syntax, all_commands, subcommands, summary_of, syntax_of
from fumehood.policy.table import ROWS, SECTIONS

REFERENCE = Path(__file__).resolve().parent.parent / "docs/reference/commands.md"
MANUAL = "The full manual is in `docs/` of the source. The package puts it in `/usr/share/doc/fumehood/docs`."
# groff would print these as typographic signs, which no shell takes.
LITERALS = str.maketrans({"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", "~": r"\(ti", "^": r"\(ha"})


def literal(text: str) -> str:
    escaped = re.sub(r"[^\0-~]", lambda sign: f"\\[u{ord(sign[0]):04X}]", text.translate(LITERALS))
    return r"\&" * escaped.startswith(".") + escaped


def bold(text: str) -> str:
    return rf"\fB{literal(text)}\fR"


def prose(markdown: str) -> str:
    """Links lose their targets, and code is bold."""
    text = re.sub(r"\[((?:`[^`]*`|[^][`])+)\]\([^)]+\)", r"\1", " ".join(markdown.split()))
    return "".join(bold(part) if at % 2 else literal(part) for at, part in enumerate(text.split("`")))


def entry(term: str, text: str) -> list[str]:
    return [".TP", term, text or r"\&"]


def code(lines: Iterable[str]) -> list[str]:
    return [".RS 4", ".EX", *map(literal, lines), ".EE", ".RE"]


def blocks_under(heading: str) -> list[str]:
    """The paragraphs, lists and tables of a part of the reference."""
    text = f"\n{REFERENCE.read_text(encoding='utf-8')}".partition(f"\n{heading}\n")[2].partition("\n#")[0]
    return text.strip().split("\n\n") if text else []


def from_markdown(blocks: Iterable[str]) -> Iterator[str]:
    for block in blocks:
        if block.startswith("|"):
            for row in block.splitlines()[2:]:
                yield from entry(*map(prose, row.strip("| ").split(" | ", 1)))
        elif block.startswith("- "):
            for item in block[2:].split("\n- "):
                yield from (r".IP \(bu 2", prose(item))
        elif block.startswith("```"):
            yield from (".PP", *code(block.splitlines()[1:-1]))
        else:
            yield from (".PP", prose(block))


def section(title: str, lines: Iterable[str]) -> list[str]:
    body = list(lines)
    return [f".SH {title}", *body[body[0] == ".PP" :]] if body else []


def page_name(command: str) -> str:
    return "-".join(["fumehood", *command.split()])


def page(name: str, number: int, summary: str, body: Iterable[str], related: Iterable[str]) -> str:
    date = time.strftime("%Y-%m-%d", time.gmtime(int(os.environ.get("SOURCE_DATE_EPOCH") or time.time())))
    lines = [
        f'.TH {literal(name.upper())} {number} {date} "Fumehood {VERSION}" "Fumehood manual"',
        # A flag must not be broken at a line's end.
        ".nr HY 0",
        ".nh",
        ".ad l",
        *section("NAME", [literal(f"{name} - {summary}")]),
        *body,
        *section("SEE ALSO", [", ".join(related), ".PP", prose(MANUAL)]),
    ]
    return "\n".join(lines) + "\n"


def link(command: str, number: int = 1) -> str:
    return f"{bold(page_name(command))}({number})"


def examples(command: str) -> Iterator[str]:
    for purpose, line in EXAMPLES.get(command, {}).items():
        yield from (".PP", prose(purpose if purpose.endswith("?") else f"{purpose}:"), *code([line]))


def argument(syntax: Syntax, action: argparse.Action) -> list[str]:
    choices = "|".join(map(str, action.choices or ()))
    value = rf"\fI{literal(str(action.metavar or choices or action.dest.upper()))}\fR"
    value = {"?": f"[{value}]", "*": f"[{value}...]"}.get(str(action.nargs), value)
    flags = ", ".join(map(bold, action.option_strings))
    return entry(flags if action.nargs == 0 else f"{flags} {value}".strip(), prose(syntax.help_of(action)))


def command_page(command: str) -> str:
    syntax = syntax_of(command)
    usage = " ".join(syntax.format_usage().split()[1:]).removeprefix(syntax.prog)
    # A table there lists the options once more.
    about = (block for block in blocks_under(f"### {command}") if not block.startswith("|"))
    body = [
        *section("SYNOPSIS", [bold(syntax.prog) + literal(usage)]),
        *section("DESCRIPTION", from_markdown(about)),
    ]
    for group in syntax._action_groups:
        shown = (action for action in group._group_actions if action in syntax.arguments)
        title = str(group.title).upper().removeprefix("POSITIONAL ")
        body += section(title, (line for action in shown for line in argument(syntax, action)))
    body += section("EXAMPLES", examples(command))
    related = [link(""), *[link("policy", 5)] * any("--policy" in a.option_strings for a in syntax.arguments)]
    return page(page_name(command), 1, summary_of(command), body, related)


def group_page(group: str) -> str:
    _, *commands = all_commands(group)
    body = section("SYNOPSIS", [bold(f"fumehood {group}".strip()) + r" \fICOMMAND\fR [\fIOPTIONS\fR]"])
    if not group:
        body += section("DESCRIPTION", [prose(ABOUT), *from_markdown(blocks_under("# Commands"))])
    body += section("COMMANDS", (x for each in commands for x in entry(link(each), prose(summary_of(each)))))
    if not group:
        body += section("EXIT STATUS", from_markdown(blocks_under("## Exit statuses")))
        body += section("ENVIRONMENT", from_markdown(blocks_under("## Environment variables")))
    body += section("EXAMPLES", examples(group))
    summary = summary_of(group) if group else "run a coding agent as a confined, recorded session"
    return page(page_name(group), 1, summary, body, [link("" if group else "run"), link("policy", 5)])


def toml(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{key} = {toml(each)}' for key, each in value.items())} }}"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


def policy_keys() -> Iterator[str]:
    for name, about in {"": "These go before the first section.", **SECTIONS}.items():
        yield from (f".SS {f'[{name}]' if name else 'At the top'}", prose(about))
        for row in (each for each in ROWS.values() if each.section == name):
            flag = f" Flag: `{row.flag}`." if row.flag else ""
            yield from entry(bold(row.name) + literal(f" = {toml(row.example)}"), prose(row.about + flag))


def policy_file_page() -> str:
    about = (
        "A policy is a TOML file, given to `fumehood run` by `--policy FILE`. Its rules add to the default "
        "policy and to those of other sources. Every key is optional, and a string stands for a list of one. "
        "Each key is shown here with an example."
    )
    body = [*section("DESCRIPTION", [prose(about)]), *section("KEYS", policy_keys())]
    related = map(link, ("", "run", "policy show", "policy schema"))
    return page("fumehood-policy", 5, "the format of Fumehood's policy files", body, related)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="such as /usr/local/share/man")
    folder = parser.parse_args().folder
    pages = {"man5/fumehood-policy.5": policy_file_page()}
    for each in all_commands():
        pages[f"man1/{page_name(each)}.1"] = group_page(each) if subcommands(each) else command_page(each)
    os.umask(0o022)
    try:
        for name, text in pages.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
    except OSError as error:
        sys.exit(f"cannot write {error.filename}: {error.strerror}\nName a folder that you can write.")


if __name__ == "__main__":
    main()
