// A field for each option that the server declares. The server reads and checks what is typed.

import { all, byId, create, takeFiles } from "./dom.js";
import { Refusal, upload } from "./server.js";
import { applies, splitList } from "./state.js";

/** @import { Option, Setup } from "./server.js" */
/** @import { Texts } from "./state.js" */

/**
 * @typedef {object} Field
 * @property {Option} option
 * @property {HTMLElement} element
 * @property {(text: string) => void} show
 */

/** Shorter headings for the folded groups, some of whose options already stand above the fold. */
const FOLDED_HEADINGS = new Map([
  ["Scenario", "Calibration"],
  ["Traffic", "More about the traffic"],
  ["Targets", "More targets"],
]);

export class Fields {
  #form = byId("question", HTMLFormElement);
  /** @type {Map<string, Field>} */
  #fields = new Map();
  #setup;
  #edit;

  /**
   * @param {Setup} setup
   * @param {(key: string, text: string, isUpload?: boolean) => void} edit Hears of each change that the user makes.
   */
  constructor(setup, edit) {
    this.#setup = setup;
    this.#edit = edit;
    for (const option of setup.options) this.#add(option);
    for (const unused of all(this.#form, "[data-option]:empty")) unused.remove();
    byId("models", HTMLDataListElement).append(...setup.models.map((value) => create("option", { value })));
    this.#addCatalog();
    for (const zone of all(this.#form, "[data-drop]")) {
      takeFiles(zone, null, (file) => this.#upload(zone.dataset.drop ?? "", file));
    }
    this.#form.addEventListener("submit", (event) => event.preventDefault());
  }

  /**
   * @param {Texts} texts
   * @param {string} ask
   * @param {string} [beingTyped] The key of a field to leave as it is.
   */
  show(texts, ask, beingTyped) {
    for (const [key, { option, element, show }] of this.#fields) {
      if (key !== beingTyped) show(texts[key] ?? "");
      element.hidden = !applies(option, ask, texts) || ("onlyIfSet" in element.dataset && !texts[key]);
    }
    for (const group of all(this.#form, ".group")) {
      const offered = all(group, ".field:not([hidden])");
      group.hidden = offered.length === 0;
      group.classList.toggle(
        "in-use",
        offered.some((field) => texts[field.dataset.option ?? ""]),
      );
    }
    const chosen = splitList(texts.silicon ?? "");
    for (const box of byId("silicons", HTMLElement).querySelectorAll("input")) {
      box.checked = chosen.includes(box.value);
    }
  }

  /**
   * Puts the message beside its field.
   * @param {Refusal} refusal
   * @returns {boolean} Whether the page shows such a field.
   */
  showMistake({ field, message }) {
    this.clearMistake();
    const element = this.#fields.get(field ?? "")?.element;
    if (!element || element.hidden) return false;
    const withoutKey = message.replace(`\`${field}\`: `, "");
    // A field in a row is too narrow for a sentence.
    (element.closest(".row") ?? element).after(
      create("p", { id: "mistake", className: "mistake" }, withoutKey),
    );
    element.querySelector("input")?.setAttribute("aria-invalid", "true");
    element.querySelector("input")?.setAttribute("aria-describedby", "mistake");
    element.closest("details")?.setAttribute("open", "");
    return true;
  }

  clearMistake() {
    document.getElementById("mistake")?.remove();
    for (const input of all(this.#form, "[aria-invalid]")) {
      input.removeAttribute("aria-invalid");
      input.removeAttribute("aria-describedby");
    }
  }

  /** @param {Option} option */
  #add(option) {
    const [placed] = all(this.#form, `[data-option="${option.key}"]`);
    const element = placed ?? this.#group(option.heading).appendChild(create("div"));
    element.classList.add("field");
    element.dataset.option = option.key;
    const label = element.dataset.label ?? `--${option.flag}`;
    let show;
    if (option.is_switch || "switch" in element.dataset) show = this.#addSwitch(element, option, label);
    else if (element.dataset.segments) show = this.#addSegments(element, option, label);
    else show = this.#addText(element, option, label);
    if (placed) element.title = option.help;
    else element.append(create("small", {}, option.help.replaceAll("`", "")));
    this.#fields.set(option.key, { option, element, show });
  }

  /** @param {string} heading */
  #group(heading) {
    const known = all(this.#form, ".group").find((group) => group.dataset.heading === heading);
    if (known) return known;
    const summary = create("summary", {}, FOLDED_HEADINGS.get(heading) ?? heading);
    const group = this.#form.appendChild(create("details", { className: "group" }, summary));
    group.dataset.heading = heading;
    return group;
  }

  /**
   * @param {HTMLElement} element
   * @param {Option} option
   * @param {string} label
   * @returns {Field["show"]}
   */
  #addSwitch(element, option, label) {
    const box = create("input", { type: "checkbox", name: option.key });
    const whenChecked = String(!option.is_negated);
    box.addEventListener("change", () => this.#edit(option.key, box.checked ? whenChecked : ""));
    element.append(create("label", { className: "switch" }, box, label));
    return (text) => {
      // A scenario file may give a value in place of `true`, as it does with the range of `autoscale`.
      box.checked = text !== "" && text !== String(option.is_negated);
    };
  }

  /**
   * The first segment stands for no choice.
   * @param {HTMLElement} element
   * @param {Option} option
   * @param {string} label
   * @returns {Field["show"]}
   */
  #addSegments(element, option, label) {
    const names = splitList(element.dataset.segments ?? "");
    const radios = ["", ...option.choices].map((value) =>
      create("input", { type: "radio", name: option.key, value }),
    );
    const labels = radios.map((radio, index) => create("label", {}, radio, names[index] ?? radio.value));
    element.append(create("div", { className: "segments", role: "radiogroup", ariaLabel: label }, ...labels));
    for (const radio of radios) radio.addEventListener("change", () => this.#edit(option.key, radio.value));
    return (text) => {
      for (const radio of radios) radio.checked = radio.value === text;
    };
  }

  /**
   * @param {HTMLElement} element
   * @param {Option} option
   * @param {string} label
   * @returns {Field["show"]}
   */
  #addText(element, option, label) {
    const id = `option-${option.key}`;
    const placeholder = element.dataset.hint ?? (element.dataset.label ? "" : option.example);
    const input = create("input", { type: "text", id, name: option.key, placeholder });
    if (element.dataset.list) input.setAttribute("list", element.dataset.list);
    const control = create("div", { className: "control" }, input);
    element.append(create("label", { htmlFor: id }, label), control);

    const edit = () => this.#edit(option.key, input.value.trim());
    input.addEventListener("change", edit);
    input.addEventListener("input", () => {
      // Half of a name would be looked up on the hub, so an unknown name waits until it is finished.
      if (!option.takes_file || this.#setup.models.includes(input.value)) edit();
    });
    if (option.takes_file) {
      const button = create("button", { type: "button", ariaLabel: `Choose a file: ${label}` }, "File…");
      control.append(button);
      takeFiles(element, button, (file) => this.#upload(option.key, file));
    }
    return (text) => {
      input.value = text;
    };
  }

  #addCatalog() {
    for (const { key, note } of this.#setup.silicons) {
      const box = create("input", { type: "checkbox", value: key });
      box.addEventListener("change", () => {
        const others = this.#listed("silicon").filter((other) => other !== key);
        this.#edit("silicon", [...others, ...(box.checked ? [key] : [])].join(", "));
      });
      byId("silicons", HTMLElement).append(create("label", {}, box, key, create("small", {}, note)));
    }
  }

  /** @param {string} key */
  #listed(key) {
    return splitList(byId(`option-${key}`, HTMLInputElement).value);
  }

  /**
   * @param {string} key
   * @param {File} file
   */
  async #upload(key, file) {
    try {
      const name = await upload(file);
      const others = this.#fields.get(key)?.option.is_list ? this.#listed(key) : [];
      this.#edit(key, [...new Set([...others, name])].join(", "), true);
    } catch (error) {
      this.showMistake(new Refusal(Refusal.from(error).message, key));
    }
  }
}
