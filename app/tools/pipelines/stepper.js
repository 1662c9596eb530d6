const sections = [...document.querySelectorAll("section")];
const buttons = sections.map((section, position) => {
  const button = document.querySelector("nav").appendChild(document.createElement("button"));
  button.textContent = `${position + 1}. ${section.querySelector("h2").textContent}`;
  button.onclick = () => show(position);
  return button;
});
let current = 0;

function show(position) {
  current = Math.max(0, Math.min(sections.length - 1, position));
  sections.forEach((section, n) => (section.hidden = n !== current));
  buttons.forEach((button, n) => button.setAttribute("aria-current", n === current));
}

addEventListener("keydown", ({ key }) => show(current + (key === "ArrowRight") - (key === "ArrowLeft")));
show(0);
