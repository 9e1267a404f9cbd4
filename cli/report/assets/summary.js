// The first view: the outcome, then whatever needs attention.

const SUMMARY_ROWS = 8;

function testRow(command) {
  const verdict = command.status === null ? ["plain", "no status"] : command.status ? ["bad", "failed"] : ["good", "passed"];
  return commandRow(command, badge(...verdict), command.label);
}

// Each test command counts by its latest run.
function testsTile(tests) {
  const latest = [...new Map(tests.toReversed().map((command) => [command.label, command.status])).values()];
  const failed = latest.filter(Boolean).length;
  if (failed) return [`${number(failed)} failed`, "tests, as last run", "bad"];
  if (!latest.length) return ["None", "tests seen", "plain"];
  return latest.includes(null) ? ["Unknown", "tests, as last run", "warn"] : ["Passed", "tests, as last run", "good"];
}

function tile([figure, label, tone], target) {
  const content = [el("strong", figure), el("span", label)];
  if (!target) return el(`div.tile.${tone}`, content);
  const node = button(content, () => withAttributes(target, { tabindex: -1 }).focus());
  node.classList.add("tile", tone);
  return node;
}

function summaryView() {
  const flagged = changes.filter((change) => change.flagged);
  const tests = facts.tests.map((place) => commands[place]);
  const part = (title, items, draw) => listing(title, items, draw, SUMMARY_ROWS);
  const parts = {
    denials: part("Denials", denials, denialRow),
    flagged: part("Flagged: files that act outside the session later", flagged, changeRow),
    leftovers: part("Leftovers: alive when the command ended", facts.leftovers, leftoverRow),
    tests: part("Tests, the latest first", tests, testRow),
    changes: part("Other changes", mainChanges.filter((change) => !change.flagged), changeRow),
    gaps: part("Gaps: what was not enforced or not seen", facts.gaps, gapRow),
  };
  const tally = (items, noun, tone) => [number(items.length), items.length === 1 ? noun : `${noun}s`, items.length ? tone : "plain"];
  const changed = tally(mainChanges, "change", "plain");
  if (foldedChanges.length) changed[1] += `, +${number(foldedChanges.length)} folded`;
  return [
    el(
      "div.outcome",
      el(`h1.${facts.tone}`, facts.outcome, facts.duration !== null && muted(` after ${duration(facts.duration)}`)),
      el("p.text", muted("$ "), facts.line),
    ),
    facts.warnings.map((warning) => notice("warn", warning)),
    el(
      "div.tiles",
      tile(tally(denials, "denial", "bad"), parts.denials),
      tile(tally(flagged, "flagged change", "warn"), parts.flagged),
      tile(tally(facts.leftovers, "leftover", "warn"), parts.leftovers),
      tile(testsTile(tests), parts.tests),
      tile(changed, parts.changes),
      tile(tally(facts.gaps, "gap", "plain"), parts.gaps),
    ),
    Object.values(parts),
    listing("Left out of this page", facts.omissions, (sentence) => el("li.row", el("span.body", prose(sentence)))),
    section("Session", 0, definitions(facts.particulars.map(([name, value]) => [name, text(value)]))),
  ];
}

function denialsView() {
  return [el("h1", "Denials"), denials.length ? paged(denials, denialRow) : empty("No denial was recorded.")];
}

function networkView() {
  return [
    el("h1", "Network"),
    el("p.muted", "Connections to IP addresses are attempts. Those that a rule refused are under Denials."),
    network.length ? paged(network, networkRow) : empty("No connection or listener was recorded."),
  ];
}
