// One row of each kind of entry, the same wherever it is listed.

const ACTORS_SHOWN = 2;
const CHANGE_TONES = new Map([["created", "good"], ["deleted", "bad"], ["modified", "info"]]);
const EVENT_TONES = new Map([["denied", "bad"], ["lost", "bad"], ["audited", "warn"], ["leftover", "warn"], ["exec", "info"]]);

const commandAddress = (command) => address("command", { at: command.place });

function commandLink(place) {
  const command = commands[place];
  const node = link("a.actor", commandAddress(command), el("span.id", `#${command.id} `), text(command.label));
  return withAttributes(node, { title: command.line });
}

// The latest come first, since theirs is the last word.
function actors(places, most = ACTORS_SHOWN) {
  const latest = places.toReversed();
  const node = el("span.actors", latest.length > 0 && muted("by"), latest.slice(0, most).map(commandLink));
  if (latest.length > most) {
    const more = button(`${number(latest.length - most)} more`, () => {
      const all = actors(places, Infinity);
      node.replaceWith(all);
      all.querySelectorAll("a")[most].focus();
    });
    node.append(more);
  }
  return node;
}

const times = (count) => count > 1 && muted(` ×${number(count)}`);
const row = (label, body, aside) => el("li.row", el("span.label", label), el("div.body", body), aside);

function statusBadge(status) {
  return status === null ? badge("plain", "no status") : badge(status ? "bad" : "good", `status ${status}`);
}

function changeBadge(change) {
  return badge(CHANGE_TONES.get(change.change) ?? "plain", change.change);
}

function changeName(change) {
  return [change.old_path && [text(fromRoot(change.old_path)), muted(" → ")], text(fromRoot(change.path))];
}

function changeMarks(change) {
  return [
    change.added && el("span.added", `+${number(change.added)}`),
    change.removed && el("span.removed", `−${number(change.removed)}`),
    change.flagged && badge("warn", change.flagged),
  ];
}

function changeRow(change, excerpt) {
  const name = link("a", address("changes", { at: change.place }), changeName(change));
  return row(changeBadge(change), [name, changeMarks(change), excerpt], actors(change.by));
}

function denialRow(denial) {
  const advice = el("p.muted", "Rule: ", el("span.words", denial.rule), denial.hint && " · ", el("span.words", denial.hint));
  const label = denial.enforced ? badge("bad", denial.kind) : badge("warn", denial.kind);
  const audited = !denial.enforced && badge("warn", "audited: let through");
  return row(label, [text(denial.target), times(denial.count), audited, advice], actors(denial.by));
}

function networkRow(entry) {
  const label = badge(entry.kind === "listened" ? "info" : "plain", entry.kind);
  return row(label, [text(entry.target), muted(` ${entry.protocol}`), times(entry.count)], actors(entry.by));
}

function leftoverRow(leftover) {
  const [place] = leftover.by;
  const name = place === undefined ? text(leftover.line) : link("a", commandAddress(commands[place]), text(leftover.line));
  const label = leftover.fate === "ended" ? badge("plain", "ended") : badge("warn", "running");
  return row(label, name, muted(leftover.detail, leftover.fate !== "ended" && `, ${leftover.fate}`));
}

function commandRow(command, label = statusBadge(command.status), words = command.line) {
  const name = link("a", commandAddress(command), el("span.id", `#${command.id} `), text(words));
  return row(label, name, muted(`at ${clockTime(command.start)}`));
}

function gapRow(gap) {
  return el("li.row.gap", text(gap.code), el("span.body.words", gap.text));
}

function eventRow(event, isElsewhere = false) {
  const time = clockTime(event.time);
  return el(
    "li.row.event",
    isElsewhere ? link("a.time", address("timeline", { at: event.place }), time) : el("span.time.muted", time),
    el("span.label", badge(EVENT_TONES.get(event.kind) ?? "plain", event.kind)),
    el("div.body", text(event.detail)),
    event.by !== null && commandLink(event.by),
  );
}
