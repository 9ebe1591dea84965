/** @import {Problem, RuleFile, Scene} from "./types.js" */
/** @import {Review} from "./review.js" */
import { ApiError, get, send } from "./api.js";
import { pushFile } from "./changes.js";
import { CodeBox } from "./code-box.js";
import { fill, find, part } from "./dom.js";
import { dropDraft, isOversized, readDraft, writeDraft } from "./drafts.js";
import { counted, messageOf } from "./format.js";
import { showTabs } from "./header.js";
import { perRevision, stamp } from "./scope.js";

const checkDelay = 400;
/** An error may have its cause outside the draft, so a refused draft is checked again this often. */
const recheckDelay = 2000;
const template = "rules:\n  - resource: checkout\n    limit: 100/s\n";
const nothingToApply = "Nothing to apply: the draft differs only in comments or layout, which are not stored.";

/** The whole rule file as text: the namespace's draft if it has one, and otherwise its rules. */
export class EditorView {
  #box = new CodeBox();
  #review;
  /** @type {(scene: Scene) => Promise<RuleFile>} */
  #load = perRevision((namespace) => get("v1/rules", { namespace }));
  /**
   * The stored rules behind the text on screen.
   * @type {RuleFile | undefined}
   */
  #stored;
  #timer = 0;

  /**
   * @param {Review} review
   * @param {() => void} refresh
   */
  constructor(review, refresh) {
    this.#review = review;
    this.#box.field.addEventListener("input", () => this.#edited());
    this.#box.field.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      part("editor-review").click();
    });
    part("editor-review").addEventListener("click", () => void this.#submit().then(refresh));
    part("editor-discard").addEventListener("click", () => {
      if (this.#stored && confirm("Discard your draft?")) dropDraft(this.#stored.namespace);
      this.#draw();
    });
    part("editor-rebase").addEventListener("click", () => {
      if (this.#stored) writeDraft(this.#stored.namespace, { text: this.#box.text, seen: this.#stored });
      this.#draw();
    });
  }

  /** @param {Scene} scene */
  async show(scene) {
    const stored = await this.#load(scene);
    this.#box.field.readOnly = !scene.mayChange;
    if (stored === this.#stored) return;
    this.#stored = stored;
    this.#box.showProblems([], []);
    this.#draw();
  }

  #edited() {
    if (!this.#stored) return;
    const { namespace } = this.#stored;
    if (this.#box.text === textOf(this.#stored)) dropDraft(namespace);
    else writeDraft(namespace, { text: this.#box.text, seen: readDraft(namespace)?.seen ?? this.#stored });
    this.#draw();
  }

  #draw() {
    if (!this.#stored) return;
    const { namespace, revision } = this.#stored;
    const draft = readDraft(namespace);
    this.#box.text = draft?.text ?? textOf(this.#stored);
    find("editor-discard", HTMLButtonElement).disabled = !draft;
    part("editor-moved").hidden = !draft || stamp(draft.seen) === stamp(this.#stored);
    part("editor-oversized").hidden = !isOversized(namespace);
    fill(part("editor-moved-text"), `The rules have changed since you began, and are at revision ${revision}. The review shows what your draft would undo.`);
    showTabs();
    clearTimeout(this.#timer);
    if (draft) this.#checkAfter(checkDelay);
    else this.#showCheck(revision === 0 ? "No rules yet" : `Revision ${revision}`, []);
  }

  /** @param {number} delay */
  #checkAfter(delay) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => void this.#check(), delay);
  }

  /** Returns a function that says whether the text on screen is still the same. */
  #watch() {
    const [namespace, text] = [this.#stored?.namespace, this.#box.text];
    return () => this.#stored?.namespace === namespace && this.#box.text === text;
  }

  async #check() {
    if (!this.#stored) return;
    const unchanged = this.#watch();
    try {
      const { differences, revision, warnings } = await send(this.#stored.namespace, pushFile(this.#box.text), { dry_run: true });
      const valid = `Valid: ${counted(differences.length, "change")} from revision ${revision}`;
      if (unchanged()) this.#showCheck(differences.length > 0 ? valid : nothingToApply, [], warnings);
    } catch (error) {
      if (unchanged()) this.#showRefusal(error);
    }
  }

  async #submit() {
    const stored = this.#stored;
    if (!stored) return;
    const { namespace } = stored;
    const { text } = this.#box;
    const wanted = this.#watch();
    const note = /(^|\s)#/.test(text) ? "Comments are not stored. To keep a note with a rule, give it a description." : "";
    try {
      const outcome = await this.#review.open({ ...pushFile(text), note }, { seen: readDraft(namespace)?.seen ?? stored, wanted });
      if (outcome === "applied" && readDraft(namespace)?.text === text) dropDraft(namespace);
      if (this.#stored !== stored) this.#draw(); // otherwise the next poll does, with the new rules
      if (outcome === "idle") this.#showCheck(readDraft(namespace) ? nothingToApply : "Nothing to apply yet", []);
    } catch (error) {
      if (wanted()) this.#showRefusal(error);
    }
  }

  /** @param {unknown} error */
  #showRefusal(error) {
    if (error instanceof ApiError && error.problems.length > 0) return this.#showCheck(counted(error.problems.length, "problem"), error.problems);
    this.#showCheck("Not accepted", [{ message: messageOf(error) }]);
    this.#checkAfter(recheckDelay);
  }

  /**
   * @param {string} state
   * @param {Problem[]} problems
   * @param {string[]} warnings
   */
  #showCheck(state, problems, warnings = []) {
    fill(part("editor-state"), state);
    this.#box.showProblems(problems, warnings);
  }
}

/** @param {RuleFile} stored */
function textOf({ revision, yaml }) {
  return revision === 0 ? template : yaml;
}
