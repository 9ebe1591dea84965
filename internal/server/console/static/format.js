const precise = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/**
 * Writes a rate or a count in at most six characters.
 * @param {number} value
 */
export function amount(value) {
  if (value >= 99_999.5 || value < 1) return compact.format(Math.round(value * 100) / 100);
  return (value < 10 ? precise : whole).format(value);
}

/** @param {number} part From 0 to 1. */
export function percent(part) {
  return `${(part < 0.1 ? precise : whole).format(part * 100)}%`;
}

/**
 * @param {number} n
 * @param {string} noun
 */
export function counted(n, noun) {
  return `${whole.format(n)} ${noun}${n === 1 ? "" : "s"}`;
}

/** @param {number | string} instant */
export function clock(instant) {
  return new Date(instant).toLocaleTimeString("en-GB");
}

/** @param {string} instant */
export function dateAndTime(instant) {
  return new Date(instant).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" });
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
