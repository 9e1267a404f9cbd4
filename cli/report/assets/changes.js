// The changes, each with its diff.

const CHANGES_A_PAGE = 50;
const MOST_LINES_OPEN = 120;
const FILTER_LABELS = new Map([["work", "The work"], ["housekeeping", "Housekeeping: .git and caches"]]);
const LINE_CLASSES = new Map([["+", "plus"], ["-", "minus"], [" ", "same"]]);

function diffLines(lines) {
  let before = 0;
  let after = 0;
  const draw = (line) => {
    const sign = line[0];
    if (sign === "@") [before, after] = line.match(/(?<=[-+])\d+/g).map(Number);
    if (!LINE_CLASSES.has(sign)) return el("div.line.hunk", el("span.code", line));
    const numbers = [sign === "+" ? "" : `${before++}`, sign === "-" ? "" : `${after++}`];
    return el(`div.line.${LINE_CLASSES.get(sign)}`, numbers.map((each) => el("span.number", each)), el("span.code", line));
  };
  return el("div.diff", lines.map(draw));
}

// `place` has the options of the address that lead to its list and page.
function changeCard(change, isOpen, place) {
  const body = el("div.content");
  const toggle = button([el("span.label", changeBadge(change)), el("span.body", changeName(change), changeMarks(change))], () => {
    setOpen(body.hidden);
    amendAddress({ at: body.hidden ? null : change.place, ...place });
  });
  function setOpen(open) {
    if (open && !body.hasChildNodes()) {
      const notes = [change.flagged && "It acts outside the session later.", ...(change.notes ?? [])];
      const words = notes.filter(Boolean).map((note) => [...prose(note), " "]);
      body.append(el("p.muted", words, "Allowed by ", text(change.rule), "."));
      if (change.lines) body.append(diffLines(change.lines));
    }
    body.hidden = !open;
    toggle.setAttribute("aria-expanded", open);
  }
  toggle.classList.add("disclosure");
  setOpen(isOpen);
  return el("li.change", el("div.row", toggle, actors(change.by)), body);
}

function isAmong(change, filter) {
  if (filter === "work" || filter === "housekeeping") return Boolean(change.folded) === (filter === "housekeeping");
  return change.kind === filter;
}

function filterIn(options, target) {
  if (options.has("only")) return options.get("only");
  const isFolded = target ? target.folded : options.has("folded") || facts.change_filters[0]?.[0] === "housekeeping";
  return isFolded ? "housekeeping" : "work";
}

function changesView(options) {
  const target = changes[options.place("at")];
  const group = sections.changed.items.find((item) => item.group === options.place("group"));
  const filter = group ? null : filterIn(options, target);
  const listed = changes.filter((change) => (group ? change.group === group.group : isAmong(change, filter)));
  const startsOpen = (change) => !change.folded && (change.lines ? change.lines.length <= MOST_LINES_OPEN : Boolean(change.notes));
  const placeOf = (change) => ({ only: filter, page: Math.floor(listed.indexOf(change) / CHANGES_A_PAGE) + 1 });
  const draw = (change) => changeCard(change, change === target || startsOpen(change), placeOf(change));
  const choice = ([name, count]) => [FILTER_LABELS.get(name) ?? capitalised(name), count, address("changes", { only: name }), name === filter];
  return [
    el("h1", "Changes", facts.root && muted(" in ", text(facts.root))),
    notice("info", facts.changes_note),
    chips(facts.change_filters.map(choice)),
    group && el("p", badge(group.tone, group.label), " ", text(group.subject)),
    listed.length ? paged(listed, draw, { size: CHANGES_A_PAGE, target }) : empty("No such change is listed."),
  ];
}
