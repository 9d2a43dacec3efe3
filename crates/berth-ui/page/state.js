// What has been asked, as the fields, the address and the server each spell it.

/** @import { Option, Scenario } from "./server.js" */

/**
 * @typedef {Record<string, string>} Texts The text of each filled field, by its option's key.
 *
 * @typedef {object} State
 * @property {string} ask The command.
 * @property {Texts[]} workloads
 * @property {number} current The workload that the fields show.
 * @property {string} opened The flags of the fleet that is open, as JSON, or nothing.
 */

/** @param {string} text */
export function splitList(text) {
  const items = text.split(",").map((item) => item.trim());
  return items.filter((item) => item);
}

/** @param {State} state */
export function shownTexts(state) {
  return state.workloads[state.current] ?? {};
}

/**
 * @param {Option} option
 * @param {string} ask
 * @param {Texts} texts
 */
export function applies(option, ask, texts) {
  const isForOtherTraffic =
    option.key !== "trace" && option.only_for === (texts.trace ? "synthetic" : "trace");
  return option.commands.includes(ask) && !isForOtherTraffic;
}

/**
 * @param {State} state
 * @param {Option[]} options
 * @returns {Scenario}
 */
export function toScenario(state, options) {
  const tables = state.workloads.map((texts) => {
    const stated = options.filter((option) => texts[option.key] && applies(option, state.ask, texts));
    const entries = stated.map(({ key, is_list }) => [
      key,
      is_list ? splitList(texts[key] ?? "") : texts[key],
    ]);
    return Object.fromEntries(entries);
  });
  if (tables.length === 1) return tables[0];
  // A plan is for all the workloads together, and a capacity for one of them.
  return { workload: tables, name: state.ask === "plan" ? null : shownTexts(state).name };
}

/**
 * @param {Scenario} scenario With every option stated in its workload, as the server sends it.
 * @param {string} ask
 * @returns {State}
 */
export function fromScenario(scenario, ask) {
  /** @type {(table: object) => Texts} */
  const toTexts = (table) =>
    Object.fromEntries(Object.entries(table).map(([key, value]) => [key, [value].flat().join(", ")]));
  const workloads = Array.isArray(scenario.workload)
    ? scenario.workload.map((table, index) => toTexts({ name: `workload-${index + 1}`, ...table }))
    : [toTexts(scenario)];
  const named = workloads.findIndex((texts) => texts.name === scenario.name);
  return { ask, workloads, current: Math.max(named, 0), opened: "" };
}

/**
 * The part of the address after `#`, which no server sees.
 * @param {State} state
 */
export function toHash({ ask, workloads, current, opened }) {
  const question =
    workloads.length > 1 ? { workloads: JSON.stringify(workloads), current: `${current}` } : workloads[0];
  const filled = Object.entries({ ask, ...question, opened }).filter(([, text]) => text);
  return `#${new URLSearchParams(filled)}`.replaceAll("%3A", ":");
}

/**
 * @param {string} hash
 * @returns {State | null} Nothing if the address holds no question, or one that was cut short.
 */
export function fromHash(hash) {
  const {
    ask,
    opened = "",
    workloads,
    current,
    ...texts
  } = Object.fromEntries(new URLSearchParams(hash.slice(1)));
  if (ask !== "plan" && ask !== "capacity") return null;
  if (!workloads) return { ask, workloads: [texts], current: 0, opened };
  try {
    const state = fromScenario({ workload: JSON.parse(workloads) }, ask);
    return { ...state, current: state.workloads[Number(current)] ? Number(current) : 0, opened };
  } catch {
    return null;
  }
}
