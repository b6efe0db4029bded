// What a person has typed and not yet sent. The tab keeps it through another card, node or run, and a reload.

/** Makes `control` keep its value under `key`. It starts with `initial`, unless something else was typed. */
export function kept(control, key, initial = "") {
  const name = JSON.stringify(["draft", ...key]);
  control.value = initial;
  const untouched = control.value;
  const typed = sessionStorage.getItem(name);
  // A choice that is no longer offered is not made.
  if (typed !== null) control.value = typed;
  const save = () => (draft.isChanged() ? store(name, control.value) : sessionStorage.removeItem(name));
  const draft = {
    control,
    isChanged: () => control.value !== untouched,
    /** Anything typed since `sent` stays. */
    forget(sent = control.value) {
      if (control.value.startsWith(sent)) control.value = control.value.slice(sent.length) || untouched;
      save();
    },
  };
  control.addEventListener("input", save);
  return draft;
}

/** Megabytes do not fit the tab's storage. They then last until the page is left. */
export function store(name, text) {
  try {
    sessionStorage.setItem(name, text);
  } catch {
    sessionStorage.removeItem(name);
  }
}
