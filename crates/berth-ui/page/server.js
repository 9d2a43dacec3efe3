// Requests to berth, and the shapes of what it sends.

/**
 * @typedef {object} Option
 * @property {string} key
 * @property {string} flag
 * @property {string} heading
 * @property {string} help
 * @property {string} example
 * @property {string[]} choices
 * @property {string[]} commands
 * @property {"trace" | "synthetic" | null} only_for
 * @property {boolean} is_switch
 * @property {boolean} is_negated
 * @property {boolean} is_list
 * @property {boolean} takes_file
 *
 * @typedef {Record<string, unknown>} Scenario
 *
 * @typedef {object} Setup
 * @property {Scenario} first
 * @property {Option[]} options
 * @property {string[]} models
 * @property {{key: string, note: string}[]} silicons
 *
 * @typedef {object} Answer
 * @property {string} html
 * @property {unknown} brief
 * @property {string} command
 * @property {string | null} launch
 * @property {string} scenario
 * @property {string | null} plan
 * @property {string} report
 *
 * @typedef {object} ViewEvent
 * @property {Record<string, string>} [understood]
 * @property {{text: string, done: number, of: number}} [progress]
 * @property {Answer} [answer]
 * @property {string} [error]
 * @property {string | null} [field]
 */

/** berth reads only the header of a GGUF file, which is at its start. */
const GGUF_START_BYTES = 32 << 20;

export class Refusal extends Error {
  /**
   * @param {string} message
   * @param {string | null} field The key of the option at fault.
   */
  constructor(message, field = null) {
    super(message);
    this.field = field;
  }

  /** @param {unknown} error */
  static from(error) {
    if (error instanceof Refusal) return error;
    return new Refusal(`berth does not answer (${error}). Start it again with \`berth ui\`.`);
  }
}

/**
 * @param {string} path
 * @param {RequestInit} request
 */
async function send(path, request) {
  const response = await fetch(path, request);
  if (response.ok) return response;
  const { error, field } = await response.json();
  throw new Refusal(error, field);
}

/** @returns {Promise<Setup>} */
export async function fetchSetup() {
  return (await send("/page/setup", {})).json();
}

/**
 * @template Reply
 * @param {string} path
 * @param {unknown} body
 * @returns {Promise<Reply>}
 */
export async function post(path, body) {
  return (await send(path, { method: "POST", body: JSON.stringify(body) })).json();
}

/**
 * @param {File} file
 * @returns {Promise<string>} The name by which a scenario can ask for the file.
 */
export async function upload(file) {
  const body = /\.gguf$/i.test(file.name) ? file.slice(0, GGUF_START_BYTES) : file;
  const response = await send(`/api/files/${encodeURIComponent(file.name)}`, { method: "PUT", body });
  return (await response.json()).name;
}

/**
 * The events of one answer. Aborting closes the connection, upon which the server stops its work.
 * @param {string} command
 * @param {{scenario: Scenario, flags?: string[]}} asked
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<ViewEvent>}
 */
export async function* view(command, asked, signal) {
  const request = { method: "POST", body: JSON.stringify(asked), signal };
  const { body } = await send(`/page/view/${command}`, request);
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk = await reader?.read(); chunk?.value; chunk = await reader?.read()) {
    const lines = (unfinished + chunk.value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      signal.throwIfAborted();
      /** @type {ViewEvent} */
      const event = JSON.parse(line);
      if (event.error) throw new Refusal(event.error, event.field);
      yield event;
    }
  }
}
