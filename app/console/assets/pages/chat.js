import { Composer } from "../chat/composer.js";
import { Transcript } from "../chat/transcript.js";
import { patch, path, remove } from "../core/api.js";
import { onChange } from "../core/changes.js";
import { fill, h } from "../core/dom.js";
import { paced } from "../core/pacing.js";
import { chatTitles } from "../core/titles.js";
import { field, iconButton } from "../parts/controls.js";
import { ask, deleteButton } from "../parts/dialogs.js";
import { acceptFiles } from "../parts/files.js";
import { heading } from "../parts/layout.js";
import { setTitle } from "../shell/title.js";

function header(id, name, signal) {
  const url = path`chats/${id}`;
  const title = heading(name);
  function retitle(text) {
    fill(title, text);
    setTitle({ page: text });
  }
  onChange("chats", paced(async () => retitle((await chatTitles(signal))(id, title.textContent))), signal);
  function rename() {
    const submit = async (values) => retitle((await patch(url, values)).title);
    const input = h("input", { name: "title", value: title.textContent, required: true, maxlength: 200 });
    ask({ title: "Rename this chat", action: "Rename", submit }, field("Title", input));
  }
  const erase = () => remove(url).then(() => location.replace("#/"));
  const consequence = "Its messages, runs, attachments and memories go with it.";
  return h("header", title, iconButton("edit", "Rename chat", rename), deleteButton("chat", consequence, erase));
}

export async function chatPage({ id, signal }) {
  const shown = Promise.withResolvers();
  let composer;
  const transcript = new Transcript(id, signal, () => {
    shown.resolve();
    if (composer) composer.canStop = transcript.isLive;
  });
  await Promise.race([shown.promise, transcript.refresh()]);
  onChange("chats", transcript.refresh, signal);
  transcript.refresh(); // for a change that came while it was loading

  function sent() {
    transcript.scroller.toEnd();
    transcript.refresh();
  }
  composer = new Composer({ chat: id, agent: transcript.agent, signal, sent, stop: () => transcript.stop() });
  composer.canStop = transcript.isLive;
  const element = h("div.chat", header(id, transcript.title, signal), transcript.scroller.element, composer.element);
  return acceptFiles(element, (files) => composer.attachments.add(files));
}
