// Keeps the fields, the address and the answer in step.

import * as answer from "./answer.js";
import { all, byId, create, takeFiles } from "./dom.js";
import { Fields } from "./fields.js";
import { fetchSetup, post, Refusal, upload, view } from "./server.js";
import { fromHash, fromScenario, shownTexts, toHash, toScenario } from "./state.js";

/** @import { State } from "./state.js" */

/** Half of `p99:2s` is a mistake, which is not worth showing while the user is still typing. */
const MISTAKE_DELAY_MS = 500;

const setup = await fetchSetup();
const fields = new Fields(setup, edit);
const dialog = byId("fleet", HTMLDialogElement);
const workloadChoice = byId("workload", HTMLSelectElement);
const askChoices = [...byId("asks", HTMLElement).querySelectorAll("input")];

let state = stateOfAddress();
/** The question that is answered or being worked on. */
let asked = "";
let asking = new AbortController();
let opening = new AbortController();
/** The keystrokes in one field make one step of the history. */
let lastEdited = "";

function stateOfAddress() {
  return fromHash(location.hash) ?? fromScenario(setup.first, "plan");
}

/**
 * @param {string} key
 * @param {string} text
 * @param {boolean} isUpload
 */
function edit(key, text, isUpload = false) {
  const texts = { ...shownTexts(state) };
  if ((texts[key] ?? "") === text && !isUpload) return;
  texts[key] = text;
  // What was typed for other traffic would override a preset's lengths, or stretch a trace.
  if (key === "workload" && text) Object.assign(texts, { prompt: "", output: "" });
  if (key === "trace" && text && !shownTexts(state).trace) texts.rate = "";
  // A question that lacked this very file has to be asked again.
  if (isUpload) asked = "";
  const isTyping = document.activeElement?.id === `option-${key}` && !isUpload;
  go({ ...state, workloads: state.workloads.with(state.current, texts) }, isTyping ? key : "");
}

/**
 * @param {State} next
 * @param {string} beingTyped The key of the field that has just been typed in.
 */
function go(next, beingTyped = "") {
  if (beingTyped && beingTyped === lastEdited) history.replaceState(null, "", toHash(next));
  else history.pushState(null, "", toHash(next));
  lastEdited = beingTyped;
  state = next;
  show(beingTyped);
}

/** @param {string} [beingTyped] */
function show(beingTyped) {
  fields.show(shownTexts(state), state.ask, beingTyped);
  for (const choice of askChoices) choice.checked = choice.value === state.ask;
  byId("workloads", HTMLElement).hidden = state.workloads.length < 2;
  workloadChoice.replaceChildren(...state.workloads.map(({ name }) => create("option", {}, name ?? "")));
  workloadChoice.selectedIndex = state.current;
  ask(beingTyped ? MISTAKE_DELAY_MS : 0);
  showOpenedFleet();
}

/** @param {number} mistakeDelayMs */
async function ask(mistakeDelayMs) {
  const scenario = toScenario(state, setup.options);
  const question = JSON.stringify([state.ask, scenario]);
  if (question === asked) return;
  asked = question;
  asking.abort();
  asking = new AbortController();
  const { signal } = asking;
  fields.clearMistake();
  answer.showRefusal("");
  answer.showAnswer(null);
  answer.showGlance("Working…");
  answer.showProgress("reading the question", 0.05);
  const understood = new Set(all(document, ".understood"));
  try {
    for await (const event of view(state.ask, { scenario }, signal)) {
      if (event.progress) answer.showProgress(event.progress.text, event.progress.done / event.progress.of);
      if (event.answer) answer.showAnswer(event.answer);
      for (const [part, words] of Object.entries(event.understood ?? {})) {
        const line = byId(`understood-${part}`, HTMLElement);
        line.textContent = words;
        line.classList.remove("outdated");
        understood.delete(line);
      }
    }
  } catch (error) {
    await new Promise((resume) => setTimeout(resume, mistakeDelayMs));
    if (signal.aborted) return;
    asked = "";
    showMistake(Refusal.from(error));
  }
  if (signal.aborted) return;
  // What is left was understood of an earlier question. It keeps its room, so that no field moves.
  for (const line of understood) line.classList.add("outdated");
  answer.showProgress("", 0);
}

/** @param {Refusal} refusal */
function showMistake(refusal) {
  const isBesideField = fields.showMistake(refusal);
  const message = isBesideField ? `The marked field needs a change: ${refusal.message}` : refusal.message;
  answer.showRefusal(message);
  answer.showGlance(message);
}

async function showOpenedFleet() {
  opening.abort();
  if (!state.opened) return dialog.close();
  opening = new AbortController();
  const { signal } = opening;
  const [status, sections] = [byId("fleet-status", HTMLElement), byId("fleet-sections", HTMLElement)];
  sections.replaceChildren();
  status.textContent = "Replaying the traffic on this fleet…";
  dialog.showModal();
  try {
    const fleet = { scenario: toScenario(state, setup.options), flags: JSON.parse(state.opened) };
    for await (const event of view("replay", fleet, signal)) {
      if (event.answer) answer.showSections(sections, event.answer.html);
    }
    status.textContent = "";
  } catch (error) {
    if (!signal.aborted) status.textContent = Refusal.from(error).message;
  }
}

/** @param {string} ask */
function chooseCommand(ask) {
  const texts = { ...shownTexts(state) };
  // A capacity needs hardware, so its first screen has an example too.
  if (ask === "capacity")
    Object.assign(texts, { silicon: texts.silicon || "h100-sxm", gpus: texts.gpus || "8" });
  go({ ...state, ask, workloads: state.workloads.with(state.current, texts) });
}

/** @param {string} flags As JSON. */
async function tryFlags(flags) {
  try {
    const change = { scenario: toScenario(state, setup.options), flags: JSON.parse(flags) };
    go(fromScenario(await post("/page/change", change), state.ask));
    byId("answer", HTMLElement).focus({ preventScroll: true });
    byId("answer", HTMLElement).scrollIntoView();
  } catch (error) {
    showMistake(Refusal.from(error));
  }
}

/** @param {File} file A scenario or a saved plan. */
async function openFile(file) {
  const mistake = byId("open-mistake", HTMLElement);
  try {
    go(fromScenario(await post("/page/open", await upload(file)), "plan"));
    mistake.textContent = "";
  } catch (error) {
    mistake.textContent = Refusal.from(error).message;
  }
}

answer.connectToolbar();
takeFiles(byId("answer", HTMLElement), byId("open", HTMLElement), openFile);
// A file that misses its target would otherwise replace the page.
for (const kind of ["dragover", "drop"]) addEventListener(kind, (event) => event.preventDefault());
for (const choice of askChoices) choice.addEventListener("change", () => chooseCommand(choice.value));
workloadChoice.addEventListener("change", () => go({ ...state, current: workloadChoice.selectedIndex }));
byId("question", HTMLElement).addEventListener("focusout", () => {
  lastEdited = "";
});
byId("sections", HTMLElement).addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLElement)) return;
  if (target.dataset.open) go({ ...state, opened: target.dataset.open });
  if (target.dataset.try) tryFlags(target.dataset.try);
});
dialog.addEventListener("close", () => {
  if (state.opened) go({ ...state, opened: "" });
});
addEventListener("popstate", () => {
  state = stateOfAddress();
  lastEdited = "";
  show();
});
history.replaceState(null, "", toHash(state));
show();
