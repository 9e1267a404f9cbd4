// One row of each kind of entry, the same wherever it is listed.

const ACTORS_SHOWN = 2;
const TOOLTIP_CHARACTERS = 1000;
const EVENT_TONES = new Map([["denied", "bad"], ["lost", "bad"], ["audited", "warn"], ["leftover", "warn"], ["exec", "info"]]);

const commandAddress = (command) => address("command", { at: command.place });

function commandLink(place) {
  const command = commands[place];
  const node = link("a.actor", commandAddress(command), el("span.id", `#${command.id} `), text(command.label));
  return withAttributes(node, { title: command.line.slice(0, TOOLTIP_CHARACTERS) });
}

// The latest come first, since theirs is the last word.
function actors(places, word = "by", most = ACTORS_SHOWN) {
  const latest = places.toReversed();
  const node = el("span.actors", latest.length > 0 && word && muted(word), latest.slice(0, most).map(commandLink));
  if (latest.length > most) {
    const more = button(`${number(latest.length - most)} more`, () => {
      const all = actors(places, word, Infinity);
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
  return badge(change.tone, change.change);
}

function changeName(change) {
  return [change.old_path && [text(fromRoot(change.old_path)), muted(" → ")], text(fromRoot(change.path))];
}

function changeMarks(change) {
  return [
    change.added && el("span.added", `+${number(change.added)}`),
    change.removed && el("span.removed", `−${number(change.removed)}`),
    change.detail && badge(change.tone, change.detail),
    change.flagged && badge("warn", change.flagged),
  ];
}

function changeRow(change, excerpt) {
  const name = link("a", address("changes", { at: change.place }), changeName(change));
  return row(changeBadge(change), [name, changeMarks(change), excerpt], actors(change.by));
}

// A line of the summary.
function itemRow(item) {
  if (item.change !== undefined) return changeRow(changes[item.change]);
  if (item.section === sections.gaps || item.section === sections["idle-gaps"]) {
    const words = item.detail ? `${item.subject} (${item.detail})` : item.subject;
    return el("li.row.gap", el(`span.text.${item.tone}`, item.label), el("span.body.words", words));
  }
  const isGroup = item.group !== undefined;
  const subject = isGroup ? link("a", address("changes", { group: item.group }), text(item.subject)) : shortened(item.subject);
  const body = [subject, times(item.count), item.detail && el("span.detail.muted.words", item.detail), item.note && el("p.muted.words", item.note)];
  return row(badge(item.tone, item.label), body, actors(item.by, item.section.actor_word));
}

// Some or all of a section's items. Only the whole has the section's figures.
function itemListing(part, items = part.items, size = undefined) {
  const figures = items === part.items && { tally: part.total || number(part.size) };
  return listing(part.name, part.title, items, itemRow, { size, ...figures });
}

function commandRow(command) {
  const name = shortened(command.line, (words) => link("a", commandAddress(command), el("span.id", `#${command.id} `), text(words)));
  return row(statusBadge(command.status), name, muted(`at ${clockTime(command.start)}`));
}

function eventRow(event, isElsewhere = false) {
  const time = clockTime(event.time);
  return el(
    "li.row.event",
    isElsewhere ? link("a.time", address("timeline", { at: event.place }), time) : el("span.time.muted", time),
    el("span.label", badge(EVENT_TONES.get(event.kind) ?? "plain", event.kind)),
    el("div.body", shortened(event.detail)),
    event.by !== null && commandLink(event.by),
  );
}
