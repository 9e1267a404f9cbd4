// The events in order, beneath a chart of when they happened.

const CHART_BARS = 96;
const GROUPS = ["commands", "files", "reads", "secrets", "denials", "audited", "network", "session"];

// A slider: a click or an arrow key moves the list to the events of one bar.
function chart(listed, pages) {
  const bars = Array.from({ length: CHART_BARS }, () => ({ count: 0, first: null, tone: "info" }));
  listed.forEach((event, position) => {
    const bar = bars[Math.min(CHART_BARS - 1, Math.floor((CHART_BARS * event.time) / lastMoment))];
    bar.count += 1;
    bar.first ??= position;
    if (event.group === "denials") bar.tone = "bad";
    if (event.group === "audited" && bar.tone !== "bad") bar.tone = "warn";
  });
  const tallest = Math.max(...bars.map((bar) => bar.count));
  const filled = bars.filter((bar) => bar.count);
  const node = el("div.chart");
  let chosen = -1;
  function choose(index) {
    filled[chosen]?.node.classList.remove("chosen");
    chosen = Math.max(0, Math.min(filled.length - 1, index));
    const bar = filled[chosen];
    bar.node.classList.add("chosen");
    withAttributes(node, { "aria-valuenow": chosen, "aria-valuetext": bar.node.title });
    pages.target = listed[bar.first];
    pages.show(bar.first);
    amendAddress({ at: pages.target.place, page: null });
    return bar;
  }
  for (const bar of bars) {
    const fill = el(`span.${bar.tone}`);
    fill.style.height = `${bar.count && 8 + 92 * Math.sqrt(bar.count / tallest)}%`;
    bar.node = node.appendChild(el("div", fill));
    if (!bar.count) continue;
    bar.node.title = `${counted(bar.count, "event")} from ${clockTime(listed[bar.first].time)}`;
    bar.node.addEventListener("click", () => pages.focus(choose(filled.indexOf(bar)).first));
  }
  node.addEventListener("keydown", (press) => {
    const index = { ArrowLeft: chosen - 1, ArrowRight: chosen + 1, Home: 0, End: filled.length, Enter: chosen }[press.key];
    if (index === undefined) return;
    press.preventDefault();
    const bar = choose(index);
    if (press.key === "Enter") pages.focus(bar.first);
  });
  const range = { "aria-valuemin": 0, "aria-valuemax": filled.length - 1, "aria-valuenow": 0 };
  withAttributes(node, { role: "slider", tabindex: 0, "aria-label": "Moment in the session", ...range });
  return el("div.card.overview", node, el("div.axis.muted", el("span", clockTime(0)), el("span", clockTime(lastMoment))));
}

function timelineView(options) {
  const chosen = options.get("only");
  const eventsOf = (group) => events.filter((event) => event.group === group);
  const listed = chosen ? eventsOf(chosen) : events;
  const pages = new Pages(listed, eventRow, { target: events[options.place("at")] });
  const choice = (group) => [capitalised(group), eventsOf(group).length, address("timeline", { only: group }), group === chosen];
  return [
    el("h1", "Timeline"),
    notice("warn", facts.events_note),
    chips([["All", events.length, address("timeline"), !chosen], ...GROUPS.map(choice).filter(([, count]) => count)]),
    listed.length ? [chart(listed, pages), pages.node] : empty("No such event was recorded."),
  ];
}
