// Turns what tasks print into a bounded list of lines of plain text.

const MOST_LINES = 2000;
const LONGEST_LINE = 2000;
/** Bounds the tasks whose unfinished lines are remembered. */
const MOST_SOURCES = 512;

// Escape sequences: control sequences, strings such as titles and links, and the short ones. Then other controls, and
// the marks that reorder text. A string that lacks its end stops at the line's.
const HIDDEN = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const CUT_SHORT = /(?:\x1b[\]PX^_][^\x07\x1b\n]{0,1000}\x1b?|\x1b\[?[0-?]{0,64}[ -/]{0,4})$/;

/**
 * @typedef {{id: number, task: number, text: string}} Line
 * @typedef {{decoder: TextDecoder, held: string, line?: Line, returned: boolean}} Source
 */

export class Terminal {
  /** @type {Line[]} */
  lines = [];
  /** Set once older lines have been let go. */
  trimmed = false;
  #made = 0;
  /** @type {Map<string, Source>} */
  #sources = new Map();

  /**
   * Takes the next bytes of one of a task's streams. They may end within a character or an escape sequence.
   * @param {{task: number, attempt: number, stream: number}} from
   * @param {Uint8Array} data
   */
  write({ task, attempt, stream }, data) {
    const source = this.#source(`${task}.${attempt}.${stream}`);
    const text = source.held + source.decoder.decode(data, { stream: true });
    source.held = CUT_SHORT.exec(text.slice(-1100))?.[0] ?? "";
    for (const piece of text.slice(0, text.length - source.held.length).replace(HIDDEN, "").split(/([\r\n])/)) {
      if (piece === "\r") source.returned = true;
      else if (piece !== "") this.#put(source, task, piece);
    }
    if (this.lines.length > MOST_LINES) {
      this.lines = this.lines.slice(-MOST_LINES);
      this.trimmed = true;
    }
  }

  /**
   * @param {Source} source
   * @param {number} task
   * @param {string} piece a line's end, or text with none
   */
  #put(source, task, piece) {
    if (!source.line || source.line.id < this.lines[0].id) this.lines.push((source.line = { id: this.#made++, task, text: "" }));
    if (piece === "\n") source.line = undefined;
    else {
      const text = source.returned ? piece : source.line.text + piece;
      // A copy, since a part of a string keeps all of it in memory.
      source.line.text = structuredClone(text.length > LONGEST_LINE ? `${text.slice(0, LONGEST_LINE)}…` : text);
    }
    source.returned = false;
  }

  /** @param {string} name */
  #source(name) {
    const source = this.#sources.get(name) ?? { decoder: new TextDecoder(), held: "", returned: false };
    this.#sources.delete(name);
    this.#sources.set(name, source);
    if (this.#sources.size > MOST_SOURCES) this.#sources.delete(this.#sources.keys().next().value ?? "");
    return source;
  }
}
