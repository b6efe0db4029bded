// Where the reader is. All of it lives in the address, so Back and reloading work.

// The list of runs keeps its search while the reader goes from run to run.
export const OF_THE_LIST = ["q", "workflow", "repo", "status", "before"];

export function place() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

export function linkTo(changes, from = place()) {
  // An attempt is one of its node's.
  const attempt = "node" in changes ? { attempt: null } : {};
  return `#${new URLSearchParams(Object.entries({ ...from, ...attempt, ...changes }).filter(([, value]) => value))}`;
}

/** A link to another run, or to no run. */
export function linkAway(changes) {
  return linkTo(changes, Object.fromEntries(OF_THE_LIST.map((name) => [name, place()[name]])));
}

export function go(changes) {
  location.hash = linkTo(changes);
}

/** For typing: the first letter is a step for Back to undo, and the others are not. */
export function type(name, text, changes = {}) {
  if (place()[name] && text) location.replace(linkTo({ [name]: text, ...changes }));
  else go({ [name]: text, ...changes });
}

/** Shows in a control what the address says, as after Back. */
export function follow(control, text = "") {
  if (control.value !== text) control.value = text;
}
