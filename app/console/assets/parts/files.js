// The ways in which a person hands over files.

import { h } from "../core/dom.js";

/** A hidden input, for a button to click. */
export function filePicker(take) {
  function onchange({ target }) {
    const files = [...target.files];
    target.value = ""; // or choosing the same file again would be no change
    if (files.length) take(files);
  }
  return h("input", { type: "file", multiple: true, hidden: true, onchange });
}

/** Lets files be dropped on an element, or pasted in it. */
export function acceptFiles(element, take) {
  function receive(event) {
    const files = [...(event.dataTransfer ?? event.clipboardData).files];
    element.classList.remove("dropping");
    // Text that is copied from a spreadsheet comes with a picture of itself.
    if (!files.length || event.clipboardData?.types.includes("text/html")) return;
    event.preventDefault();
    take(files);
  }
  element.addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    element.classList.add("dropping");
  });
  element.addEventListener("dragleave", () => element.classList.remove("dropping"));
  element.addEventListener("drop", receive);
  element.addEventListener("paste", receive);
  return element;
}
