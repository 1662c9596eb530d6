// Light or dark follows the system, unless the person has chosen the other.

const KEY = "narthex-theme";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(KEY) ?? "";
}

export function toggleTheme() {
  if (localStorage.getItem(KEY) === (prefersDark.matches ? "light" : "dark")) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, prefersDark.matches ? "light" : "dark");
  applyTheme();
}
