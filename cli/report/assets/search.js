// One search over every list. It looks for the words as typed, in any case, however a shell would quote them.

const EXCERPT_LINES = 3;
const MOST_HIGHLIGHTS = 2000;

const QUOTE = String.raw`(?:\\?['"‘’])`;
const BETWEEN_WORDS = String.raw`${QUOTE}{0,8}(?:\s|\\[nt]){1,200}${QUOTE}{0,8}`;

// A command line shows it's as 'it'"'"'s', and puts quotes around an argument that has a space.
function patternFor(query, flags) {
  const literally = (word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/['"‘’]+/g, () => `${QUOTE}{1,32}`);
  return new RegExp(query.trim().split(/\s+/).map(literally).join(BETWEEN_WORDS), flags);
}

function searchView(options) {
  const query = options.get("q")?.trim();
  if (!query) return [el("h1", "Search"), empty("Type a path, a command, a rule or a line of a diff.")];
  const pattern = patternFor(query, "i");
  const has = (value) => Boolean(value) && pattern.test(value);
  const among = (items, ...fields) => items.filter((item) => fields.some((field) => has(item[field])));
  const withExcerpt = (change) =>
    changeRow(change, change.lines?.filter(has).slice(0, EXCERPT_LINES).map((line) => el("p.text.excerpt", line)));
  const isMatch = (change) => [change.path, change.old_path, change.change, change.kind, change.flagged].some(has) || change.lines?.some(has);
  const ofSection = (part) => [part.name, part.title.split(/[:,]/)[0], among(part.items, "label", "subject", "detail", "note"), itemRow];
  const denials = [sections.denied, sections.audited];
  const results = [
    ...denials.map(ofSection),
    ["changes", "Changes", changes.filter(isMatch), withExcerpt],
    ["commands", "Commands", among(commands, "line", "exe", "pid"), commandRow],
    ...otherSections.filter((part) => !denials.includes(part)).map(ofSection),
    ["session", "Session", facts.particulars.filter((pair) => has(pair[1])), ([name, value]) => row(muted(name), shortened(value))],
    ["events", "Events", among(events, "detail", "kind"), (event) => eventRow(event, true)],
  ];
  const total = results.reduce((sum, [, , items]) => sum + items.length, 0);
  return [
    withAttributes(el("h1", counted(total, "match", "matches"), muted(` for “${query}”`)), { "aria-live": "polite" }),
    results.map((result) => listing(...result)),
  ];
}

// Marks the matches without touching the document, in browsers that can.
function highlight(root, query) {
  if (!CSS.highlights) return;
  const marks = new Highlight();
  const pattern = patternFor(query, "gi");
  for (const list of query.trim() ? root.querySelectorAll(".rows") : []) {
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
