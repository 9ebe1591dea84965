/** @import {Change, Overview, Problem} from "./types.js" */
/** @import {Review} from "./review.js" */
import { ApiError, get, send } from "./api.js";
import { button, el, fill, find, part } from "./dom.js";
import { counted } from "./format.js";
import { explain } from "./review.js";

const lineHeight = 20; // as in views.css
const checkDelay = 500;
const template = `# A first rule. Change it, then review.
rules:
  - resource: checkout
    limit: 100/s
`;

/** The whole rule file as text. A draft is never replaced unasked. */
export class EditorView {
  #text = find("editor-text", HTMLTextAreaElement);
  #lines = part("editor-lines");
  #marks = part("editor-marks");
  #review;
  #refresh;
  #namespace = "";
  /** The text as loaded, and the revision that a push of the draft replaces. */
  #original = "";
  #base = -1;
  #latest = 0;
  #lineCount = 0;
  #timer = 0;

  /**
   * @param {Review} review
   * @param {() => void} refresh
   */
  constructor(review, refresh) {
    this.#review = review;
    this.#refresh = refresh;
    this.#text.addEventListener("input", () => this.#edited());
    this.#text.addEventListener("scroll", () => {
      this.#lines.scrollTop = this.#text.scrollTop;
      this.#marks.style.translate = `0 ${-this.#text.scrollTop}px`;
    });
    this.#text.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      void this.#submit();
    });
    part("editor-review").addEventListener("click", () => void this.#submit());
    part("editor-discard").addEventListener("click", () => confirm("Discard your draft?") && this.reset());
    part("editor-rebase").addEventListener("click", () => {
      this.#base = this.#latest;
      this.#edited();
    });
    addEventListener("beforeunload", (event) => this.hasDraft && event.preventDefault());
  }

  get hasDraft() {
    return this.#text.value !== this.#original;
  }

  /** Drops the draft, so that the next refresh loads the current rules. */
  reset() {
    this.#text.value = this.#original = "";
    this.#text.readOnly = true;
    this.#base = -1;
    this.#refresh();
  }

  /** @param {Overview} overview */
  async show({ namespace, revision }) {
    this.#latest = Number(revision);
    if (!this.hasDraft && (this.#latest !== this.#base || namespace !== this.#namespace)) await this.#load(namespace);
    this.#showDraft();
  }

  /** @param {string} namespace */
  async #load(namespace) {
    /** @type {{revision: number, yaml: string}} */
    const rules = await get("v1/rules", { namespace });
    if (this.hasDraft) return;
    this.#text.value = rules.revision === 0 ? template : rules.yaml;
    this.#original = this.#text.value;
    this.#text.readOnly = false;
    this.#namespace = namespace;
    this.#base = rules.revision;
    this.#showCheck(rules.revision === 0 ? "No rules yet" : `Revision ${rules.revision}`, []);
  }

  #showDraft() {
    find("editor-discard", HTMLButtonElement).disabled = !this.hasDraft;
    part("editor-moved").hidden = !this.hasDraft || this.#latest <= this.#base;
    fill(part("editor-moved-text"),
      `Revision ${this.#latest} arrived after you began from revision ${this.#base}. If you keep your draft, the review shows what it would undo.`);
    const count = this.#text.value.split("\n").length;
    if (count !== this.#lineCount) this.#lines.textContent = Array.from({ length: count }, (_, i) => i + 1).join("\n");
    this.#lineCount = count;
  }

  /** @returns {Change} */
  #change() {
    return { method: "PUT", path: "v1/rules", namespace: this.#namespace, base: this.#base, body: this.#text.value };
  }

  #edited() {
    this.#showDraft();
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => void this.#check(), checkDelay);
  }

  async #check() {
    const change = this.#change();
    const current = () => this.#text.value === change.body;
    try {
      const { differences } = await send(change, { dry_run: true });
      if (current()) this.#showCheck(`Valid: ${counted(differences.length, "change")} from revision ${change.base}`, []);
    } catch (error) {
      if (current()) this.#showRefusal(error);
    }
  }

  async #submit() {
    clearTimeout(this.#timer);
    try {
      if (await this.#review.open("Apply the rule file", this.#change())) this.reset();
      else await this.#check();
    } catch (error) {
      this.#showRefusal(error);
    }
  }

  /** @param {unknown} error */
  #showRefusal(error) {
    if (error instanceof ApiError && error.problems.length > 0) this.#showCheck(counted(error.problems.length, "problem"), error.problems);
    else this.#showCheck("Not accepted", [{ message: explain(error) }]);
  }

  /**
   * @param {string} state
   * @param {Problem[]} problems
   */
  #showCheck(state, problems) {
    fill(part("editor-state"), state);
    this.#text.ariaInvalid = String(problems.length > 0);
    part("editor-problems").replaceChildren(...problems.map(({ line, column, field, message }) => el("li", "",
      !!line && button("link", `Line ${line}`, () => this.#goTo(line, column || 1)),
      el("span", line ? "" : "bad", !!field && el("code", "muted", `${field} `), message))));
    this.#marks.replaceChildren(...problems.filter(({ line }) => line).map(({ line = 0 }) => {
      const mark = el("i");
      mark.style.top = `${(line - 1) * lineHeight}px`;
      return mark;
    }));
  }

  /**
   * @param {number} line From 1.
   * @param {number} column From 1.
   */
  #goTo(line, column) {
    const position = this.#text.value.split("\n", line - 1).reduce((sum, text) => sum + text.length + 1, column - 1);
    this.#text.focus();
    this.#text.setSelectionRange(position, position);
    this.#text.scrollTop = line * lineHeight - this.#text.clientHeight / 2;
  }
}
