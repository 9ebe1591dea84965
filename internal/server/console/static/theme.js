import { part } from "./dom.js";

const themeKey = "sluice.theme";

/** Follows the system's theme until the user picks the other one. */
export function startTheme() {
  const systemDark = matchMedia("(prefers-color-scheme: dark)");
  const system = () => (systemDark.matches ? "dark" : "light");
  const current = () => localStorage.getItem(themeKey) ?? system();
  const other = () => (current() === "dark" ? "light" : "dark");
  const apply = () => {
    document.documentElement.dataset["theme"] = current();
    part("theme").textContent = other() === "dark" ? "Dark" : "Light";
    part("theme").title = `Use the ${other()} theme`;
  };
  part("theme").addEventListener("click", () => {
    if (other() === system()) localStorage.removeItem(themeKey);
    else localStorage.setItem(themeKey, other());
    apply();
  });
  systemDark.addEventListener("change", apply);
  apply();
}
