// The page's address is the one source of what is on screen. Views read it and
// ask to change it; none keeps a copy.

/**
 * @typedef {object} Address
 * @property {string} view The part after "#". The others are query parameters.
 * @property {string} namespace
 * @property {string} rule
 * @property {string} filter Of the rules.
 * @property {string} sort
 * @property {number} page From 1.
 * @property {string} span Of the chart.
 * @property {string} key
 * @property {string} under The rule whose keys are shown.
 * @property {string} blocked Not empty if only blocked keys are listed.
 * @property {string} client The filter of the clients.
 */

export const viewNames = ["rules", "keys", "fleet", "editor", "history"];
const sorts = ["offered", "name"];
const maxPage = 100_000;

/** @returns {Address} */
export function address() {
  const query = new URLSearchParams(location.search);
  /** @param {string} name */
  const text = (name) => query.get(name) ?? "";
  const view = location.hash.slice(1);
  return {
    view: viewNames.includes(view) ? view : "rules",
    namespace: text("namespace"), rule: text("rule"), filter: text("filter"),
    sort: sorts.includes(text("sort")) ? text("sort") : "",
    page: Math.min(Math.max(Number.parseInt(text("page")) || 1, 1), maxPage),
    span: text("span"), key: text("key"), under: text("under"), blocked: text("blocked"), client: text("client"),
  };
}

/**
 * The present address with some changes. Another namespace keeps only the view.
 * @param {Partial<Address>} changes
 */
export function href(changes) {
  const now = address();
  const leaves = now.namespace !== "" && (changes.namespace ?? now.namespace) !== now.namespace;
  const { view, page = 1, ...texts } = { ...(leaves ? { view: now.view } : now), ...changes };
  const query = new URLSearchParams(Object.entries(texts).filter(([, value]) => value !== ""));
  if (page > 1) query.set("page", String(page));
  return `?${query}#${view}`;
}

/**
 * Changes the address as a step that Back undoes.
 * @param {Partial<Address>} changes
 */
export function go(changes) {
  visit(href(changes));
}

/**
 * Changes the address in place, as typing in a filter should.
 * @param {Partial<Address>} changes
 */
export function amend(changes) {
  history.replaceState(null, "", href(changes));
  dispatchEvent(new Event("address"));
}

/** @param {string} target */
function visit(target) {
  const { view } = address();
  if (target !== href({})) history.pushState(null, "", target);
  if (address().view !== view) scrollTo(0, 0);
  dispatchEvent(new Event("address"));
}

/**
 * Calls back at once whenever the address changes, and follows the page's own links without a reload.
 * @param {() => void} changed
 */
export function followAddress(changed) {
  addEventListener("address", changed);
  addEventListener("popstate", changed);
  addEventListener("click", (event) => {
    const target = event.target instanceof Element && event.target.closest("a[href^='?']")?.getAttribute("href");
    if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    visit(target);
  });
}
