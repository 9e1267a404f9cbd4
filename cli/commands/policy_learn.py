"""fumehood policy learn"""

import sys
from collections.abc import Mapping

from fumehood.base.errors import FumehoodError
from fumehood.base.files import say
from fumehood.base.status import YES
from fumehood.base.text import printable
from fumehood.cli.invocation import Invocation, Parser
from fumehood.cli.record import add_record, locate, open_path
from fumehood.observer.learn.learner import Lesson, learn
from fumehood.observer.learn.merge import merge
from fumehood.observer.receipt.fold import fold_receipt
from fumehood.policy.model import RuleSource
from fumehood.policy.sources.preset_files import load_preset, preset_names
from fumehood.policy.sources.toml_text import policy_toml


def _lesson(path: str, presets: Mapping[str, RuleSource]) -> Lesson:
    with open_path(path) as record:
        receipt = fold_receipt(record.log, is_supervised=record.is_supervised)
    try:
        policy_toml(*(lesson := learn(receipt, presets)))
    except (ValueError, OverflowError) as error:
        raise FumehoodError(
            f"{record.log.name} has a damaged header: {error}",
            "Get a fresh copy of the log from the host that recorded it.",
        ) from None
    return lesson


def main(parser: Parser, invocation: Invocation) -> int:
    add_record(parser, nargs="+")
    options = invocation.parse(parser)
    presets = {name: load_preset(name) for name in preset_names()}
    paths = dict.fromkeys(locate(invocation, options, each) for each in options.record)
    lessons, left_out = list[Lesson](), list[str]()
    for path in paths:
        try:
            lessons.append(_lesson(path, presets))
        except FumehoodError as error:
            if len(left_out) == len(paths) - 1:
                raise
            left_out.append(f"Left out: {error.cause}")
            say(f"fumehood: left out a record: {printable(error.cause)}\n")
    rules, comments, withheld = merge(lessons)
    text = policy_toml(rules, [*comments, *left_out], withheld)
    # TOML is UTF-8, whatever the locale.
    sys.stdout.buffer.write(text.encode())
    return YES
