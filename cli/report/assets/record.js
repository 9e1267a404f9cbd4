// The record, with the links between its parts.

const facts = JSON.parse(document.getElementById("facts").textContent);
const { commands, changes, denials, network } = facts;
const events = facts.events.map(([time, group, kind, by, detail], place) => ({ place, time, group, kind, by, detail }));

commands.forEach((command, place) => {
  Object.assign(command, { place, children: [], changes: [], denials: [], network: [] });
  commands[command.parent]?.children.push(command);
});
for (const [name, entries] of Object.entries({ changes, denials, network })) {
  entries.forEach((entry, place) => {
    entry.place = place;
    for (const actor of new Set(entry.by)) commands[actor][name].push(entry);
  });
}

const lastMoment = events.reduce((latest, event) => Math.max(latest, event.time), facts.duration || 0.001);
const mainChanges = changes.filter((change) => !change.folded);
const foldedChanges = changes.filter((change) => change.folded);

function fromRoot(path) {
  const prefix = `${facts.root}/`;
  return facts.root && path.startsWith(prefix) && path !== prefix ? path.slice(prefix.length) : path;
}
