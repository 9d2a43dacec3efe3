// Shows what the server has rendered, and works the buttons around it.

import { all, byId, create, download } from "./dom.js";
import { post, Refusal } from "./server.js";

/** @import { Answer } from "./server.js" */

const PINNED = "pinned";
const FILE_NAMES = { report: "report.html", scenario: "scenario.toml", plan: "plan.json" };

const main = byId("answer", HTMLElement);
const sections = byId("sections", HTMLElement);
const pinButton = byId("pin", HTMLButtonElement);

/** @type {Answer | null} The answer to the present question, once there is one. */
let present = null;

/** @type {WeakMap<Element, string>} Each shown element's HTML as the server sent it. */
const sources = new WeakMap();

/**
 * The server has escaped all text in this HTML, and the page's policy lets no script in it run.
 * @param {string} html
 */
function parse(html) {
  return create("template", { innerHTML: html }).content;
}

/**
 * Elements that have not changed stay in place, so that a fuller answer keeps the focus where it is.
 * @param {HTMLElement} container
 * @param {string} html
 */
export function showSections(container, html) {
  const shown = [...container.children].filter((element) => sources.has(element));
  const wanted = [...parse(html).children].map((element) => {
    const kept = shown.find((old) => sources.get(old) === element.outerHTML);
    if (kept) return kept;
    sources.set(element, element.outerHTML);
    for (const block of all(element, "pre")) addCopyButton(block);
    return element;
  });
  for (const old of shown) if (!wanted.includes(old)) old.remove();
  wanted.forEach((element, index) => {
    if (element.isConnected) return;
    const previous = wanted[index - 1];
    if (previous) previous.after(element);
    else container.prepend(element);
  });
}

/** @param {HTMLElement} block */
function addCopyButton(block) {
  const text = block.textContent ?? "";
  const button = block.appendChild(create("button", { type: "button" }, "Copy"));
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(text);
    button.textContent = "Copied";
  });
}

/** @param {string} text */
export function showStatus(text) {
  byId("status", HTMLElement).textContent = text;
}

/**
 * @param {string} text Nothing once the work has ended.
 * @param {number} share
 */
export function showProgress(text, share) {
  // The headline stays in view while the page is scrolled, and a screen reader announces it.
  const headline = present && sections.querySelector("h1")?.textContent;
  showStatus(text ? `Working: ${text}…` : (headline ?? ""));
  Object.assign(byId("progress", HTMLProgressElement), { value: share, hidden: !text });
  main.ariaBusy = String(Boolean(text));
}

/** @param {string} message */
export function showRefusal(message) {
  byId("refusal", HTMLElement).textContent = message;
}

/** @param {string} text What a phone shows at its lower edge, while the fields fill its screen. */
export function showGlance(text) {
  byId("glance", HTMLElement).textContent = text;
}

/** @param {Answer | null} answer Without one, the last answer stays but is dimmed. */
export function showAnswer(answer) {
  present = answer;
  sections.classList.toggle("stale", !answer);
  sections.inert = !answer;
  for (const button of all(main, "[data-copy], [data-download]")) {
    button.toggleAttribute("disabled", !textFor(button));
  }
  if (answer) {
    showSections(sections, answer.html);
    const headline = sections.querySelector("h1")?.textContent ?? "";
    document.title = `${headline} · berth`;
    showGlance(headline);
  }
  showComparison().catch(tellOf);
}

/** @param {unknown} error */
function tellOf(error) {
  showRefusal(Refusal.from(error).message);
}

/** @param {HTMLElement} button */
function textFor(button) {
  const part = /** @type {"command" | "launch" | "plan"} */ (button.dataset.copy ?? button.dataset.download);
  return present?.[part];
}

async function showComparison() {
  const [pinned, answer] = [sessionStorage.getItem(PINNED), present];
  pinButton.disabled = !pinned && !answer;
  pinButton.ariaPressed = String(Boolean(pinned));
  pinButton.textContent = pinned ? "Unpin" : "Pin to compare";
  if (!pinned) sections.querySelector(".comparison")?.remove();
  if (!pinned || !answer) return;
  /** @type {string} */
  const html = await post("/page/compare", [JSON.parse(pinned), answer.brief]);
  const section = parse(html).querySelector("section");
  if (!section || answer !== present || pinned !== sessionStorage.getItem(PINNED)) return;
  section.className = "comparison";
  sections.querySelector(".comparison")?.remove();
  sections.querySelector("header")?.after(section);
}

/** @param {HTMLElement} button */
async function takeAway(button) {
  const text = textFor(button) ?? "";
  closeMenus();
  showRefusal("");
  if (button.dataset.copy) {
    await navigator.clipboard.writeText(text);
    showStatus("Copied.");
  } else if (button.dataset.to) {
    const checkpoint = byId("checkpoint", HTMLInputElement).value.trim() || null;
    const yaml = await post("/page/manifests", { plan: text, to: button.dataset.to, checkpoint });
    download(`${button.dataset.to}.yaml`, yaml);
  } else {
    download(FILE_NAMES[/** @type {keyof typeof FILE_NAMES} */ (button.dataset.download)], text);
  }
}

/** @param {EventTarget | null} [clicked] The menu that holds it stays open. */
function closeMenus(clicked) {
  for (const menu of all(main, ".menu[open]")) {
    if (clicked instanceof Node && menu.contains(clicked)) continue;
    if (menu.contains(document.activeElement)) menu.querySelector("summary")?.focus();
    menu.removeAttribute("open");
  }
}

export function connectToolbar() {
  pinButton.addEventListener("click", () => {
    if (sessionStorage.getItem(PINNED)) sessionStorage.removeItem(PINNED);
    else sessionStorage.setItem(PINNED, JSON.stringify(present?.brief));
    showComparison().catch(tellOf);
  });
  for (const button of all(main, "[data-copy], [data-download]")) {
    button.addEventListener("click", () => takeAway(button).catch(tellOf));
  }
  document.addEventListener("click", (event) => closeMenus(event.target));
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") closeMenus();
  });
  // The address holds the question, so these links must not change it.
  for (const link of all(document, 'a[href="#answer"]')) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      main.focus({ preventScroll: true });
      main.scrollIntoView();
    });
  }
}
