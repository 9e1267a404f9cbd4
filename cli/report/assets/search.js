// One search over every list. It looks for the words as typed, in any case.

const EXCERPT_LINES = 3;
const MOST_HIGHLIGHTS = 2000;

const literally = (query, flags) => new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), flags);

function searchView(options) {
  const query = options.get("q") ?? "";
  if (!query) return [el("h1", "Search"), empty("Type a path, a command, a rule or a line of a diff.")];
  const pattern = literally(query, "i");
  const has = (value) => Boolean(value) && pattern.test(value);
  const among = (items, ...fields) => items.filter((item) => fields.some((field) => has(item[field])));
  const withExcerpt = (change) =>
    changeRow(change, change.lines?.filter(has).slice(0, EXCERPT_LINES).map((line) => el("p.text.excerpt", line)));
  const isMatch = (change) => [change.path, change.old_path, change.change, change.flagged].some(has) || change.lines?.some(has);
  const results = [
    ["Denials", among(denials, "target", "kind", "rule", "hint"), denialRow],
    ["Changes", changes.filter(isMatch), withExcerpt],
    ["Commands", among(commands, "line", "exe", "pid"), commandRow],
    ["Network", among(network, "target", "protocol", "kind"), networkRow],
    ["Leftovers", among(facts.leftovers, "line", "detail"), leftoverRow],
    ["Gaps", among(facts.gaps, "code", "text"), gapRow],
    ["Session", facts.particulars.filter((pair) => has(pair[1])), ([name, value]) => row(muted(name), text(value))],
    ["Events", among(events, "detail", "kind"), (event) => eventRow(event, true)],
  ];
  const total = results.reduce((sum, [, items]) => sum + items.length, 0);
  return [
    withAttributes(el("h1", counted(total, "match", "matches"), muted(` for “${query}”`)), { "aria-live": "polite" }),
    results.map((result) => listing(...result)),
  ];
}

// Marks the matches without touching the document, in browsers that can.
function highlight(root, query) {
  if (!CSS.highlights) return;
  const marks = new Highlight();
  const pattern = literally(query, "gi");
  for (const list of query ? root.querySelectorAll(".rows") : []) {
    const walker = document.createTreeWalker(list, NodeFilter.SHOW_TEXT);
    while (walker.nextNode() && marks.size < MOST_HIGHLIGHTS) {
      const node = walker.currentNode;
      for (const { 0: match, index } of node.data.matchAll(pattern)) {
        marks.add(new StaticRange({ startContainer: node, startOffset: index, endContainer: node, endOffset: index + match.length }));
      }
    }
  }
  CSS.highlights.set("match", marks);
}
