// The tree of commands, and the view of one command.

const DEEPEST_INDENT = 16;
const ANCESTORS_SHOWN = 12;

// Without recursion, since a chain of commands can be of any length.
function visibleCommands(collapsed) {
  const order = [];
  const stack = commands.filter((command) => command.parent === null).reverse();
  while (stack.length) {
    const command = stack.pop();
    command.depth = (commands[command.parent]?.depth ?? -1) + 1;
    order.push(command);
    if (!collapsed.has(command)) {
      for (const child of command.children.toReversed()) stack.push(child);
    }
  }
  return order;
}

function ancestorsOf(command) {
  const ancestors = [];
  for (let each = commands[command.parent]; each; each = commands[each.parent]) ancestors.push(each);
  return ancestors.reverse();
}

function lifetime(command) {
  const bar = el(command.status ? "span.bad" : "span.info");
  bar.style.left = `${(100 * command.start) / lastMoment}%`;
  bar.style.width = `${(100 * Math.max(0, (command.end ?? lastMoment) - command.start)) / lastMoment}%`;
  return [el("span.time.muted", command.end !== null && duration(Math.max(0, command.end - command.start))), el("span.lifetime", bar)];
}

function treeRow(command, isOpen, onToggle) {
  let toggle = el("span.twig");
  if (command.children.length) {
    const label = `What #${command.id} started`;
    toggle = withAttributes(button("", () => onToggle().querySelector("button").focus()), { "aria-expanded": isOpen, "aria-label": label });
    toggle.classList.add("disclosure", "twig");
  }
  const [denied, audited] = [sections.denied, sections.audited].map((part) => itemsOf(command, part).length);
  const needsLook = command.changes.some((each) => each.flagged || each.tone === "warn");
  const name = el(
    "div.branch",
    toggle,
    commandLink(command.place),
    command.container && command.container !== commands[command.parent]?.container && badge("info", `container ${command.container}`),
    command.found && badge("plain", "found running"),
    command.status && statusBadge(command.status),
    denied && badge("bad", counted(denied, "denial")),
    audited && badge("warn", `${number(audited)} audited`),
    command.changes.length && badge(needsLook ? "warn" : "plain", counted(command.changes.length, "change")),
  );
  name.style.setProperty("--depth", Math.min(command.depth, DEEPEST_INDENT));
  const node = el("li.row.process", name, lifetime(command));
  node.addEventListener("keydown", (press) => {
    const toggles = [" ", isOpen ? "ArrowLeft" : "ArrowRight"].includes(press.key) && !press.altKey && !press.metaKey;
    if (press.target !== node || !command.children.length || !toggles) return;
    press.preventDefault();
    onToggle();
  });
  return node;
}

function processesView(options) {
  if (!commands.length) return [el("h1", "Processes"), empty("No command was recorded.")];
  const target = commands[options.place("at")];
  const collapsed = new Set(options.get("closed")?.split(".").map((place) => commands[Number.parseInt(place, 10)]).filter(Boolean));
  // Returns the command's new row.
  function toggle(command) {
    if (!collapsed.delete(command)) collapsed.add(command);
    pages.items = visibleCommands(collapsed);
    pages.focus(pages.items.indexOf(command));
    amendAddress({ closed: [...collapsed].map((each) => each.place).join(".") || null, page: pages.start / pages.size + 1 });
    return document.activeElement;
  }
  const draw = (command) => treeRow(command, !collapsed.has(command), () => toggle(command));
  const pages = new Pages(visibleCommands(collapsed), draw, { target });
  return [el("h1", "Processes"), pages.node];
}

function commandView(options) {
  const command = commands[options.place("at")];
  if (!command) return [el("h1", "Command"), empty("This page has no such command.")];
  const ancestors = ancestorsOf(command);
  const trail = ancestors.slice(-ANCESTORS_SHOWN).map((each, index) => [index > 0 && muted("›"), commandLink(each.place)]);
  const lasted = command.end === null ? "" : `, for ${duration(Math.max(0, command.end - command.start))}`;
  const own = events.filter((event) => event.by === command.place);
  return [
    el("h1", `Command #${command.id}`, statusBadge(command.status)),
    definitions([
      ["Command", text(command.line)],
      ["Program", text(command.exe)],
      ["Folder", text(command.cwd)],
      ...(command.container ? [["Container", text(command.container)]] : []),
      ["Ran", [`${command.found ? "Found at" : "At"} ${clockTime(command.start)}${lasted}, as pid ${command.pid}. `, link("a", address("processes", { at: command.place }), "Show in the tree")]],
      ["Started by", trail.length ? el("span.actors", ancestors.length > ANCESTORS_SHOWN && muted("… ›"), trail) : "The session"],
    ]),
    otherSections.map((part) => itemListing(part, itemsOf(command, part))),
    listing("changes", "Changes", command.changes, changeRow),
    listing("started", "Started", command.children, commandRow),
    listing("events", "Events", own, (event) => eventRow(event, true)),
  ];
}
