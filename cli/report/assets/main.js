// Navigation, keys and the theme.

const TABS = [
  ["summary", "Summary", summaryView],
  ["changes", "Changes", changesView, sections.changed.size],
  ["processes", "Processes", processesView, facts.command_count],
  ["timeline", "Timeline", timelineView, events.length],
  ["denials", "Denials", denialsView, sections.denied.size],
  ["network", "Network", networkView, sections.network.size],
];
const VIEWS = new Map([...TABS.map(([name, , draw]) => [name, draw]), ["command", commandView], ["search", searchView]]);
const VISITS_KEPT = 20;
const THEME_KEY = "fumehood-report-theme";

const [view, search, tabs, theme] = ["view", "search", "tabs", "theme"].map((id) => document.getElementById(id));
// Views as they were left, by the key in their history entry.
const visits = new Map();
let visit = null;

function route() {
  const [name, options] = here();
  return [VIEWS.has(name) ? name : "summary", options];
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
  if (!revealTarget() && !(isTyping || isFirst)) view.focus({ preventScroll: true });
}

function revealTarget() {
  const target = view.querySelector(".target");
  scrollTo(0, 0);
  target?.scrollIntoView();
  target?.focus({ preventScroll: true });
  return target;
}

// As following a link, but the view is there when this returns.
function goTo(href) {
  history.pushState(null, "", href);
  navigate();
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

// A browser may forbid storage. The choice then lasts as long as the page.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function restoreTheme() {
  const chosen = withStorage((storage) => storage.getItem(THEME_KEY));
  if (chosen === "light" || chosen === "dark") document.documentElement.dataset.theme = chosen;
  labelTheme();
}

function switchTheme() {
  const chosen = isDark() ? "light" : "dark";
  document.documentElement.dataset.theme = chosen;
  withStorage((storage) => storage.setItem(THEME_KEY, chosen));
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
  if (key === "Enter" && target.matches(".rows > li")) return () => target.querySelector("a, button:not(.twig)")?.click();
  return KEYS.get(key);
}

document.addEventListener("keydown", (press) => {
  const action = !(press.ctrlKey || press.metaKey || press.altKey || press.isComposing) && actionFor(press);
  if (!action) return;
  press.preventDefault();
  action();
});
// Not "hashchange": two steps of the history may have come to share an address.
addEventListener("popstate", () => navigate());
view.addEventListener("click", (click) => {
  if (click.target.closest("a")?.hash === location.hash) revealTarget();
  markMatches();
});
search.addEventListener("input", searchAsTyped);
theme.addEventListener("click", switchTheme);
prefersDark.addEventListener("change", labelTheme);
document.getElementById("skip").addEventListener("click", () => view.focus());

history.scrollRestoration = "manual";
for (const [name, label, , count] of TABS) {
  tabs.append(link("a", address(name), label, count !== undefined && el("span.count", number(count))));
}
for (const id of ["top", "keys"]) document.getElementById(id).hidden = false;
restoreTheme();
navigate();
