// The address's fragment names the place: a view, and its filter, search, pages and chosen row.
// So links, reloading and the Back button all work offline.

class Options extends URLSearchParams {
  place(name) {
    return Number.parseInt(this.get(name), 10);
  }
}

function address(view, options = {}) {
  const query = new URLSearchParams(Object.entries(options).filter(([, value]) => value !== null)).toString();
  return `#${view}${query && "?"}${query}`;
}

function here() {
  const [, view, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  return [view || "summary", new Options(query)];
}

// This address with some options changed. Null removes one.
function hereWith(changed) {
  const [view, options] = here();
  return address(view, { ...Object.fromEntries(options), ...changed });
}

// Notes what the view already shows, without a step in the history.
function amendAddress(changed) {
  history.replaceState(history.state, "", hereWith(changed));
}
