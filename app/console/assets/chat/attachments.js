// The files that go with a message.

import { fill, h } from "../core/dom.js";
import { bytes } from "../core/format.js";
import { Problem } from "../core/notices.js";
import { iconButton } from "../parts/controls.js";
import { filePicker } from "../parts/files.js";
import { icon } from "../parts/icons.js";
import { visible } from "../parts/values.js";

export const fileChip = ({ name, size }) => h("span.file", icon("document"), h("b", visible(name)), bytes(size));

function encoded(file) {
  const about = { name: file.name, media_type: file.type || "application/octet-stream" };
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ ...about, data: reader.result });
    reader.onerror = () => reject(new Problem(`${file.name} could not be read.`));
    reader.readAsDataURL(file);
  });
}

export class Attachments {
  files = [];
  element = h("div.files");
  #input = filePicker((files) => this.add(files));
  picker = [iconButton("attach", "Attach files", () => this.#input.click()), this.#input];

  add(files) {
    this.#show([...this.files, ...files]);
  }

  drop(files) {
    this.#show(this.files.filter((file) => !files.includes(file)));
  }

  encoded() {
    return Promise.all(this.files.map(encoded));
  }

  #show(files) {
    this.files = files;
    const chips = files.map((file) => {
      const chip = fileChip(file);
      chip.append(iconButton("close", `Remove ${file.name}`, () => this.drop([file])));
      return chip;
    });
    fill(this.element, chips);
  }
}
