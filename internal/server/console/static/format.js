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

/** @param {number} value */
export function exact(value) {
  return precise.format(value);
}

/**
 * Writes a rate in the shortest period in which it comes to one or more.
 * @param {number} perSecond
 */
export function rate(perSecond) {
  const periods = Object.entries({ s: 1, m: 60, h: 3600, d: 86_400, month: 30 * 86_400, year: 365 * 86_400 });
  const [unit, seconds] = periods.find(([, seconds]) => perSecond * seconds > 0.999) ?? ["s", 1];
  return `${amount(perSecond * seconds)}/${unit}`;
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

/** @param {string} instant In the future. */
export function fromNow(instant) {
  const seconds = Math.max(Math.ceil((Date.parse(instant) - Date.now()) / 1000), 0);
  if (seconds < 90) return `in ${seconds} s`;
  if (seconds < 90 * 60) return `in ${Math.round(seconds / 60)} min`;
  return seconds < 48 * 3600 ? `in ${Math.round(seconds / 3600)} h` : `in ${Math.round(seconds / 86_400)} days`;
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
