// The first view: the outcome, then whatever needs attention. Each count, word and tone comes ready-made.

const SUMMARY_ROWS = 8;

function tile({ figure, label, tone, address: href }) {
  const content = [el("strong", figure), el("span", label)];
  return href ? link(`a.tile.${tone}`, href, content) : el(`div.tile.${tone}`, content);
}

function summarySection(part, isTarget) {
  const node = itemListing(part, part.items, SUMMARY_ROWS);
  if (!node) return null;
  if (part === sections.changed && part.unlisted) {
    node.append(el("p.rest", link("a", address("changes"), `… and ${number(part.unlisted)} more`)));
  }
  if (part.advice) node.append(el("p.rest.muted", part.advice));
  node.classList.toggle("target", isTarget);
  return withAttributes(node, { id: `section-${part.name}`, tabindex: -1 });
}

function summaryView(options) {
  return [
    el(
      "div.outcome",
      el(`h1.${facts.tone}`, facts.outcome, facts.duration !== null && muted(` after ${duration(facts.duration)}`)),
      el("p", el("span.text.muted", "$ "), shortened(facts.line)),
    ),
    facts.warnings.map(([tone, sentence]) => notice(tone, sentence)),
    el("div.tiles", facts.tiles.map(tile)),
    facts.sections.map((part) => summarySection(part, part.name === options.get("at"))),
    listing("omissions", "Left out of this page", facts.omissions, (sentence) => el("li.row", el("span.body", prose(sentence)))),
    section("Session", "", definitions(facts.particulars.map(([name, value]) => [name, text(value)]))),
  ];
}

function denialsView() {
  const { denied, audited } = sections;
  return [
    el("h1", "Denials"),
    denied.size ? paged(denied.items, itemRow) : empty("Nothing was refused."),
    itemListing(audited, audited.items, PAGE_ROWS),
  ];
}

function networkView() {
  return [
    el("h1", "Network"),
    el("p.muted", "What a rule refused is under Denials. Where a line says “tried”, the record does not tell whether it got through."),
    sections.network.size ? paged(sections.network.items, itemRow) : empty("No connection or listener was recorded."),
  ];
}
