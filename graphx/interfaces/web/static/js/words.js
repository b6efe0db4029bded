// Times, counts and states, as people read them.

const STATES = { unpassed: "did not pass", active: "running", limited: "rate-limited" };
const pad = (number) => String(Math.floor(number)).padStart(2, "0");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const dates = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export const stateName = (state) => STATES[state] ?? state;
export const amount = (count) => compact.format(count).replace("K", "k");
export const exactly = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${exactly(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

export function duration(seconds) {
  if (seconds < 9.95) return `${Math.max(seconds, 0).toFixed(1)}s`;
  if (seconds < 60) return `${Math.max(10, Math.floor(seconds))}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${pad(seconds % 60)}s`;
  if (seconds < 86400) return `${Math.floor(seconds / 3600)}h ${pad((seconds / 60) % 60)}m`;
  return `${Math.floor(seconds / 86400)}d ${pad((seconds / 3600) % 24)}h`;
}

export const elapsed = (start, end) => duration(((end ? Date.parse(end) : Date.now()) - Date.parse(start)) / 1000);

export function ago(stamp) {
  const minutes = Math.floor((Date.now() - Date.parse(stamp)) / 60000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes}m ago`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)}h ago` : `${Math.floor(minutes / 1440)}d ago`;
}

/** A run's state and its name. One that says `running` with no host is not. */
export function standing(run) {
  if (run.status === "running" && !run.hostAlive) return ["blocked", "no host"];
  return [run.status, run.status];
}

export const quoted = (word) => (/^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

const NEEDS = {
  approval: "Approval",
  question: "Question",
  paused: "Paused",
  ambiguous: "Ambiguous",
  no_verdict: "No verdict",
  stale_evidence: "Its checks do not hold",
  stale_build: "The build is out of date",
  branch: "On another branch",
  workspace: "The workspace is away",
  lease: "Waiting for another run",
  budget: "The budget is spent",
  secrets: "A secret is missing",
  host: "No host",
};

export const needName = ({ kind }) => NEEDS[kind];
export const needTitle = (need) => [needName(need), need.path].filter(Boolean).join(": ");
export const needState = ({ kind }) => ({ approval: "waiting", question: "waiting", paused: "waiting", ambiguous: "ambiguous" })[kind] ?? "blocked";

export const size = (bytes) => (bytes < 1000 ? counted(bytes, "byte") : `${compact.format(bytes).replace("K", " k").replace("M", " M").replace("B", " G")}B`);
export const moment = (stamp) => dates.format(new Date(stamp));
