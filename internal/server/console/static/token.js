import { setToken, token } from "./api.js";
import { fill, find, part } from "./dom.js";

/** The dialog that takes a token. */
export class TokenDialog {
  #dialog = find("token", HTMLDialogElement);
  #value = find("token-value", HTMLInputElement);
  #asked = false;

  /** @param {() => void} refresh */
  constructor(refresh) {
    part("token-open").addEventListener("click", () => this.open());
    part("token-cancel").addEventListener("click", () => this.#dialog.close());
    part("token-form").addEventListener("submit", (event) => {
      event.preventDefault();
      setToken(this.#value.value.trim());
      this.#value.value = "";
      this.#asked = false;
      this.#dialog.close();
      refresh();
    });
  }

  open(problem = "") {
    fill(part("token-error"), problem);
    this.#value.placeholder = token() ? "Leave empty to forget the present token" : "";
    this.#dialog.showModal();
  }

  /** Asks once for each token that the node does not accept. */
  refused() {
    if (!this.#asked) this.open(token() ? "The node did not accept that token." : "");
    this.#asked = true;
  }
}
