"""fumehood policy learn"""

import sys

from fumehood.base.errors import FumehoodError
from fumehood.base.status import YES
from fumehood.cli.invocation import Invocation, Parser
from fumehood.cli.record import add_record, open_record
from fumehood.observer.learn.learner import learn
from fumehood.observer.receipt.fold import fold_receipt
from fumehood.policy.sources.preset_files import load_preset, preset_names
from fumehood.policy.sources.toml_text import policy_toml


def main(parser: Parser, invocation: Invocation) -> int:
    add_record(parser)
    options = invocation.parse(parser)
    with open_record(invocation, options) as record:
        receipt = fold_receipt(record.log, is_supervised=record.is_supervised)
    presets = {name: load_preset(name) for name in preset_names()}
    try:
        text = policy_toml(*learn(receipt, presets))
    except (ValueError, OverflowError) as error:
        raise FumehoodError(
            f"{record.log.name} has a damaged header: {error}",
            "Get a fresh copy of the log from the host that recorded it.",
        ) from None
    # TOML is UTF-8, whatever the locale.
    sys.stdout.buffer.write(text.encode())
    return YES
