// Building blocks. A string only ever becomes a text node; the page's policy forbids parsing one as markup.

const PAGE_ROWS = 100;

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

function address(view, options = {}) {
  const query = new URLSearchParams(Object.entries(options).filter(([, value]) => value !== null)).toString();
  return `#${view}${query && "?"}${query}`;
}

const link = (spec, href, ...children) => withAttributes(el(spec, ...children), { href });
const text = (value) => el("span.text", value);
const muted = (...children) => el("span.muted", ...children);
const badge = (tone, label) => el(`span.badge.${tone}`, label);
const empty = (message) => el("p.empty", message);
const number = (count) => count.toLocaleString("en-US");
const counted = (count, noun, plural = `${noun}s`) => `${number(count)} ${count === 1 ? noun : plural}`;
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

function section(title, count, ...content) {
  return el("section", el("h2", title, count > 0 && el("span.count", number(count))), ...content);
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

// Only one page of rows is ever in the document, which is what keeps a long record quick.
class Pages {
  constructor(items, draw, { size = PAGE_ROWS, target = null } = {}) {
    Object.assign(this, { items, draw, size, target });
    this.list = el("ul.rows.card");
    this.pagers = [this.pager(), this.pager()];
    this.node = el("div.pages", this.pagers[0].node, this.list, this.pagers[1].node);
    this.show(Math.max(0, items.indexOf(target)));
  }

  pager() {
    const move = (label, position) => {
      const control = button(label, () => {
        this.show(position());
        this.node.scrollIntoView({ block: "start" });
        this.pagers[0].node.querySelector(`[data-move=${label}]`).focus({ preventScroll: true });
      });
      return withAttributes(control, { "data-move": label });
    };
    const back = [move("First", () => 0), move("Previous", () => this.start - this.size)];
    const on = [move("Next", () => this.start + this.size), move("Last", () => this.items.length)];
    const status = withAttributes(muted(), { role: "status" });
    return { back, on, status, node: el("div.pager", status, back, on) };
  }

  // Shows the page that holds this position.
  show(position) {
    const total = this.items.length;
    this.start = Math.floor(Math.max(0, Math.min(position, total - 1)) / this.size) * this.size;
    const end = Math.min(total, this.start + this.size);
    const rows = this.items.slice(this.start, end).map((item) => {
      const row = withAttributes(this.draw(item), { tabindex: -1 });
      row.classList.toggle("target", item === this.target);
      return row;
    });
    this.list.replaceChildren(...rows);
    for (const { back, on, status, node } of this.pagers) {
      node.hidden = total <= this.size;
      status.textContent = `${number(this.start + 1)}–${number(end)} of ${number(total)}`;
      for (const control of back) control.setAttribute("aria-disabled", this.start === 0);
      for (const control of on) control.setAttribute("aria-disabled", end === total);
    }
  }

  focus(position) {
    this.show(position);
    this.list.children[position - this.start]?.focus();
  }
}

const paged = (items, draw, options) => new Pages(items, draw, options).node;

// A section that is there only if it has rows.
function listing(title, items, draw, size = 20) {
  return items.length > 0 && section(title, items.length, paged(items, draw, { size }));
}
