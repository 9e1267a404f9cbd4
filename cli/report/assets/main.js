// Navigation. The address's fragment names the view, so that links and the Back button work offline.

const TABS = [
  ["summary", "Summary", summaryView],
  ["changes", "Changes", changesView, changes.length],
  ["processes", "Processes", processesView, commands.length],
  ["timeline", "Timeline", timelineView, events.length],
  ["denials", "Denials", denialsView, denials.length],
  ["network", "Network", networkView, network.length],
];
const VIEWS = new Map([...TABS.map(([name, , draw]) => [name, draw]), ["command", commandView], ["search", searchView]]);
const VISITS_KEPT = 20;

const [view, search, tabs, theme] = ["view", "search", "tabs", "theme"].map((id) => document.getElementById(id));
// Views as they were left, by the key in their history entry.
const visits = new Map();
let visit = null;

class Options extends URLSearchParams {
  place(name) {
    return Number.parseInt(this.get(name), 10);
  }
}

function route() {
  const [, name, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  return [VIEWS.has(name) ? name : "summary", new Options(query)];
}

function markMatches() {
  highlight(view, route()[1].get("q") ?? "");
}

function navigate({ isTyping = false } = {}) {
  if (visit) Object.assign(visit, { scroll: scrollY, focused: document.activeElement });
  const isFirst = !visit;
  const [name, options] = route();
  const earlier = visits.get(history.state);
  visit = earlier ?? { node: el("div", ...VIEWS.get(name)(options)) };
  view.replaceChildren(visit.node);
  markMatches();
  const section = name === "command" ? "processes" : name;
  for (const tab of tabs.children) tab.setAttribute("aria-current", tab.hash === `#${section}` && "page");
  if (!isTyping) search.value = options.get("q") ?? "";
  if (earlier) {
    scrollTo(0, earlier.scroll);
    (view.contains(earlier.focused) ? earlier.focused : view).focus({ preventScroll: true });
    return;
  }
  if (!isTyping) {
    history.replaceState(Math.random(), "");
    visits.set(history.state, visit);
    if (visits.size > VISITS_KEPT) visits.delete(visits.keys().next().value);
  }
  scrollTo(0, 0);
  const target = view.querySelector(".target");
  target?.scrollIntoView();
  if (target || !(isTyping || isFirst)) (target ?? view).focus({ preventScroll: true });
}

// A whole search is one step in the history.
function searchAsTyped() {
  history[route()[0] === "search" ? "replaceState" : "pushState"](null, "", address("search", { q: search.value }));
  navigate({ isTyping: true });
}

function stepRows(step) {
  const rows = [...view.querySelectorAll(".rows > li")];
  const current = rows.indexOf(document.activeElement.closest(".rows > li"));
  rows[current < 0 ? 0 : current + step]?.focus();
}

function turnPage(label) {
  const pages = document.activeElement.closest(".pages") ?? view;
  pages.querySelector(`.pager:not([hidden]) [data-move=${label}]`)?.click();
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const isDark = () => (document.documentElement.dataset.theme ?? (prefersDark.matches && "dark")) === "dark";

function labelTheme() {
  theme.textContent = isDark() ? "Light" : "Dark";
  theme.setAttribute("aria-label", `${theme.textContent} theme`);
}

function switchTheme() {
  document.documentElement.dataset.theme = isDark() ? "light" : "dark";
  labelTheme();
}

const KEYS = new Map([
  ...TABS.map(([name], index) => [`${index + 1}`, () => location.assign(address(name))]),
  ["/", () => (search.focus(), search.select())],
  ["j", () => stepRows(1)],
  ["k", () => stepRows(-1)],
  ["n", () => turnPage("Next")],
  ["p", () => turnPage("Previous")],
  ["t", switchTheme],
]);

function actionFor({ key, target }) {
  if (target === search) return { Enter: () => stepRows(1), Escape: () => view.focus() }[key];
  if (key === "Enter" && target.matches(".rows > li")) return () => target.querySelector("a, button")?.click();
  return KEYS.get(key);
}

document.addEventListener("keydown", (press) => {
  const action = !(press.ctrlKey || press.metaKey || press.altKey || press.isComposing) && actionFor(press);
  if (!action) return;
  press.preventDefault();
  action();
});
addEventListener("hashchange", () => navigate());
view.addEventListener("click", markMatches);
search.addEventListener("input", searchAsTyped);
theme.addEventListener("click", switchTheme);
prefersDark.addEventListener("change", labelTheme);
document.getElementById("skip").addEventListener("click", () => view.focus());

history.scrollRestoration = "manual";
for (const [name, label, , count] of TABS) {
  tabs.append(link("a", address(name), label, count !== undefined && el("span.count", number(count))));
}
for (const id of ["top", "keys"]) document.getElementById(id).hidden = false;
labelTheme();
navigate();
