// The record, with the links between its parts.

const facts = JSON.parse(document.getElementById("facts").textContent);
const { commands, changes } = facts;
const events = facts.events.map(([time, group, kind, by, detail], place) => ({ place, time, group, kind, by, detail }));

const sections = Object.fromEntries(facts.sections.map((part) => [part.name, part]));
// The list of changes has these in full.
const otherSections = facts.sections.filter((part) => part.name !== "changed" && part.name !== "flagged");

commands.forEach((command, place) => {
  Object.assign(command, { place, children: [], changes: [], items: [] });
  commands[command.parent]?.children.push(command);
});
changes.forEach((change, place) => {
  change.place = place;
  for (const actor of new Set(change.by)) commands[actor].changes.push(change);
});
for (const part of facts.sections) {
  for (const item of part.items) item.section = part;
}
for (const item of otherSections.flatMap((part) => part.items)) {
  for (const actor of new Set(item.by)) commands[actor].items.push(item);
}

const itemsOf = (command, part) => command.items.filter((item) => item.section === part);
const lastMoment = events.reduce((latest, event) => Math.max(latest, event.time), facts.duration || 0.001);

function fromRoot(path) {
  const prefix = `${facts.root}/`;
  return facts.root && path.startsWith(prefix) && path !== prefix ? path.slice(prefix.length) : path;
}
