// The changes, each with its diff.

const CHANGES_A_PAGE = 50;
const MOST_LINES_OPEN = 120;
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

function changeCard(change, isOpen) {
  const body = el("div.content");
  const toggle = button([el("span.label", changeBadge(change)), el("span.body", changeName(change), changeMarks(change))], () =>
    setOpen(body.hidden),
  );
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

function changesView(options) {
  const target = changes[options.place("at")];
  const isFolded = target ? Boolean(target.folded) : options.has("folded") || !mainChanges.length;
  const listed = isFolded ? foldedChanges : mainChanges;
  const startsOpen = (change) => !isFolded && (change.lines ? change.lines.length <= MOST_LINES_OPEN : Boolean(change.notes));
  const draw = (change) => changeCard(change, change === target || startsOpen(change));
  return [
    el("h1", "Changes", facts.root && muted(" in ", text(facts.root))),
    notice("info", facts.changes_note),
    foldedChanges.length > 0 &&
      chips([
        ["The work", mainChanges.length, address("changes"), !isFolded],
        ["Folded: .git, caches, crowded folders", foldedChanges.length, address("changes", { folded: 1 }), isFolded],
      ]),
    listed.length ? paged(listed, draw, { size: CHANGES_A_PAGE, target }) : empty("No change was recorded."),
  ];
}
