/** @import {Caller} from "./types.js" */
import { setToken, token } from "./api.js";
import { FormDialog } from "./dialog.js";
import { el, fill, find, part } from "./dom.js";
import { dropAllDrafts, hasDrafts } from "./drafts.js";

/** Who the user is. When that ends or changes, the page loads afresh, so that nothing stays readable. */
export class Session {
  #value = find("token-value", HTMLInputElement);
  #dialog = new FormDialog("token", async () => this.#signIn());
  #admitted = false;
  #asked = false;
  #leaving = false;

  constructor() {
    part("sign").addEventListener("click", () => (token() ? this.#signOut() : this.ask()));
    fill(part("sign"), token() ? "Sign out" : "Sign in");
    addEventListener("beforeunload", (event) => !this.#leaving && hasDrafts() && event.preventDefault());
    addEventListener("pageshow", (event) => event.persisted && this.#restart());
  }

  /** @param {Caller} caller */
  show({ name, role, namespaces }) {
    this.#admitted = true;
    document.body.classList.toggle("viewer", role === "viewer");
    part("sign").hidden = !token() && role !== "viewer";
    const shownRole = role === "member" ? "admin" : role;
    part("caller").title = `${name} ${shownRole} in ${namespaces.join(", ") || "every namespace"}`.trim();
    fill(part("caller"), name !== "" && el("span", "clip", name), el("span", "tag", shownRole));
  }

  ask(problem = "") {
    void this.#dialog.open(problem);
  }

  /** Asks once for a token that the node accepts. */
  refused() {
    if (this.#admitted) this.#restart();
    else if (!this.#asked) this.ask(token() ? "The node did not accept that token." : "");
    this.#asked = true;
  }

  #signIn() {
    setToken(this.#value.value.trim());
    this.#restart();
    return true;
  }

  #signOut() {
    if (hasDrafts() && !confirm("Signing out discards your drafts in the editor. Sign out?")) return;
    dropAllDrafts();
    setToken("");
    history.replaceState(null, "", location.pathname);
    this.#restart();
  }

  #restart() {
    this.#leaving = true;
    document.body.hidden = true;
    location.reload();
  }
}
