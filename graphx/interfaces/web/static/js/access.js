// The token. Each start of the server makes a new one, so it is kept out of the address, which outlasts that.

import { getNeeds, TOKEN } from "./api.js";
import { fill, h } from "./dom.js";
import { button, field, refuse } from "./widgets.js";
import { sentence } from "./words.js";

const PLACE = "place";
const trouble = document.getElementById("trouble");
const lock = document.getElementById("lock");
let onAccess = () => {};

/** An old bookmark's token must not replace a good one. */
async function adopt(token) {
  const isGood = Boolean(token) && (await getNeeds(token).then(() => true, ({ code }) => code !== "unauthorized"));
  if (isGood) localStorage.setItem(TOKEN, token);
  return isGood;
}

/** `resume` is called now, and again whenever this tab or another gets a new token. */
export async function gainAccess(resume) {
  onAccess = resume;
  // The printed address has no place, so a tab goes back to where it was.
  const hash = location.hash || sessionStorage.getItem(PLACE) || "";
  const token = new URLSearchParams(location.search).get("token");
  await adopt(token);
  history.replaceState(null, "", `/${location.search ? hash : location.hash}`);
  addEventListener("pagehide", () => sessionStorage.setItem(PLACE, location.hash));
  addEventListener("storage", ({ key }) => key === TOKEN && resume());
  resume();
}

/** Tells the whole page that the server cannot be reached or, with no error, that it can. */
export function showTrouble(error) {
  const isLocked = error?.code === "unauthorized";
  const message = error && !isLocked ? `${sentence(error.message)}.` : "";
  if (trouble.textContent !== message) fill(trouble, message);
  if (isLocked !== lock.hasChildNodes()) fill(lock, isLocked && lockForm());
}

function lockForm() {
  const address = h("input", { autocomplete: "off", spellcheck: "false" });
  const submit = async (event) => {
    event.preventDefault();
    if (await adopt(address.value.trim().replace(/^.*token=/, "").replace(/[#&].*/, ""))) onAccess();
    else refuse([[address, "That is not the address of the server that runs now."]]);
  };
  return h("form", { onsubmit: submit, "aria-label": "Reconnect" },
    h("h2", {}, "This tab needs the server's new address"),
    h("p", {}, "Each start of ", h("code", {}, "graphx ui"), " prints one. Open it in any tab or paste it here, and this tab goes on where it is."),
    h("div.choices", {}, field("Address", address), button("Reconnect", null, "primary", { type: "submit" })),
  );
}
