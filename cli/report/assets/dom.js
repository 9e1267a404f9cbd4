// Building blocks. A string only ever becomes a text node; the page's policy forbids parsing one as markup.

const SHORT_CHARACTERS = 300;
const SHORT_LINES = 3;

// `spec` is a tag with classes, as in "span.badge.bad". Children that are null or false are skipped.
function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const child of children.flat(2)) {
    if (child) node.append(child);
  }
  return node;
}

function withAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

const link = (spec, href, ...children) => withAttributes(el(spec, ...children), { href });
const text = (value) => el("span.text", value);
const muted = (...children) => el("span.muted", ...children);
const badge = (tone, label) => el(`span.badge.${tone}`, label);
const empty = (message) => el("p.empty", message);
const number = (count) => count.toLocaleString("en-US");
const counted = (count, noun, plural = `${noun}s`) => `${number(count)} ${count === 1 ? noun : plural}`;
const capitalised = (word) => word[0].toUpperCase() + word.slice(1);
const prose = (sentence) => sentence.split("`").map((part, index) => (index % 2 ? el("code", part) : part));
const notice = (tone, sentence) => sentence && el(`p.notice.${tone}`, prose(sentence));

function button(label, onPress) {
  const node = withAttributes(el("button", label), { type: "button" });
  node.addEventListener("click", onPress);
  return node;
}

function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

function clockTime(seconds) {
  if (seconds === null) return "?";
  return `${Math.floor(seconds / 60)}:${(seconds % 60).toFixed(3).padStart(6, "0")}`;
}

function section(title, tally, ...content) {
  return el("section", el("h2", title, tally && el("span.count", tally)), ...content);
}

// The start of a long text, and a button for all of it. `wrap` makes a node of either.
function shortened(value, wrap = text) {
  const start = value.slice(0, SHORT_CHARACTERS).toWellFormed().split("\n", SHORT_LINES).join("\n");
  if (start.length === value.length) return wrap(value);
  const part = wrap(`${start}…`);
  const more = button(`Show all ${number(value.length)} characters`, () => {
    const holder = more.closest("[tabindex]");
    part.replaceWith(wrap(value));
    more.remove();
    holder.focus({ preventScroll: true });
  });
  more.classList.add("more");
  return el("span", part, more);
}

function definitions(pairs) {
  return el("dl.card", pairs.map(([name, value]) => [el("dt", name), el("dd", value)]));
}

// `choices` are [label, count, address, isCurrent].
function chips(choices) {
  const chip = ([label, count, href, isCurrent]) =>
    withAttributes(link("a.chip", href, label, el("span.count", number(count))), { "aria-current": isCurrent });
  return el("div.chips", choices.map(chip));
}
