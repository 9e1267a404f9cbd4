// Long lists. Only one page of rows is ever in the document, which is what keeps a long record quick.

const PAGE_ROWS = 100;
const LISTING_ROWS = 20;

class Pages {
  // `key` is the option of the address that holds this list's page. Without it, the page is the target's.
  constructor(items, draw, { key = "page", size = PAGE_ROWS, target = null } = {}) {
    Object.assign(this, { items, draw, key, size, target });
    this.list = el("ul.rows.card");
    this.pagers = [this.pager(), this.pager()];
    this.node = withAttributes(el("div.pages", this.pagers[0].node, this.list, this.pagers[1].node), { "data-key": key });
    const page = here()[1].place(key);
    this.show(page ? (page - 1) * size : items.indexOf(target));
  }

  // The first position of the page that holds this one.
  startOf(position) {
    return Math.floor(Math.max(0, Math.min(position, this.items.length - 1)) / this.size) * this.size;
  }

  // Each page is a step in the history.
  turn(position, label) {
    const start = this.startOf(position);
    if (start === this.start) return;
    goTo(hereWith({ [this.key]: start / this.size + 1 }));
    const node = document.querySelector(`.pages[data-key="${this.key}"]`);
    (node.closest("section") ?? node).scrollIntoView({ block: "start" });
    node.querySelector(`[data-move=${label}]`).focus({ preventScroll: true });
  }

  pager() {
    const move = (label, position) => withAttributes(button(label, () => this.turn(position(), label)), { "data-move": label });
    const back = [move("First", () => 0), move("Previous", () => this.start - this.size)];
    const on = [move("Next", () => this.start + this.size), move("Last", () => this.items.length)];
    const status = withAttributes(muted(), { role: "status" });
    return { back, on, status, node: el("div.pager", status, back, on) };
  }

  show(position) {
    const total = this.items.length;
    this.start = this.startOf(position);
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

// A section that is there only if it has rows. `name` tells it from the view's other lists.
function listing(name, title, items, draw, { size = LISTING_ROWS, tally = number(items.length) } = {}) {
  return items.length > 0 && section(title, tally, paged(items, draw, { key: `${name}-page`, size }));
}
