// Where the reader is: the run, the view and the node. It lives in the address, so Back and reloading work.

export function place() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

export function linkTo(changes, from = place()) {
  return `#${new URLSearchParams(Object.entries({ ...from, ...changes }).filter(([, value]) => value))}`;
}

export function go(changes) {
  location.hash = linkTo(changes);
}
