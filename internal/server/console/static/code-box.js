/** @import {Problem} from "./types.js" */
import { button, el, find, part } from "./dom.js";

const lineHeight = 20; // as in editor.css

/** The editor's text, with line numbers and the places of its problems. */
export class CodeBox {
  field = find("editor-text", HTMLTextAreaElement);
  #lines = part("editor-lines");
  #marks = part("editor-marks");
  #lineCount = 0;

  constructor() {
    this.field.addEventListener("input", () => this.#numberLines());
    this.field.addEventListener("scroll", () => {
      this.#lines.scrollTop = this.field.scrollTop;
      this.#marks.style.translate = `0 ${-this.field.scrollTop}px`;
    });
  }

  get text() {
    return this.field.value;
  }

  /** Leaves the caret and the undo history alone if the text is the same. */
  set text(text) {
    if (text !== this.field.value) this.field.value = text;
    this.#numberLines();
  }

  /**
   * @param {Problem[]} problems
   * @param {string[]} warnings
   */
  showProblems(problems, warnings) {
    this.field.ariaInvalid = String(problems.length > 0);
    part("editor-problems").replaceChildren(...problems.map(({ line, column, field, message }) => el("li", "",
      !!line && button("link", `Line ${line}`, () => this.#goTo(line, column || 1)),
      el("span", line ? "" : "bad", !!field && el("code", "muted", `${field} `), message))),
    ...warnings.map((warning) => el("li", "warn", warning)));
    this.#marks.replaceChildren(...problems.filter(({ line }) => line).map(({ line = 0 }) => {
      const mark = el("i");
      mark.style.top = `${(line - 1) * lineHeight}px`;
      return mark;
    }));
  }

  #numberLines() {
    const count = this.text.split("\n").length;
    if (count !== this.#lineCount) this.#lines.textContent = Array.from({ length: count }, (_, i) => i + 1).join("\n");
    this.#lineCount = count;
  }

  /**
   * @param {number} line From 1.
   * @param {number} column From 1.
   */
  #goTo(line, column) {
    const position = this.text.split("\n", line - 1).reduce((sum, text) => sum + text.length + 1, column - 1);
    this.field.focus();
    this.field.setSelectionRange(position, position);
    this.field.scrollTop = line * lineHeight - this.field.clientHeight / 2;
  }
}
