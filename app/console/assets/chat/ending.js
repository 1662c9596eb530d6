// The line under a finished answer: copy, feedback, and what the run took.

import { path, post } from "../core/api.js";
import { h } from "../core/dom.js";
import { duration, spent } from "../core/format.js";
import { copyButton, field, iconButton } from "../parts/controls.js";
import { ask } from "../parts/dialogs.js";
import { badge, facts } from "../parts/layout.js";

function feedback(run) {
  const buttons = {
    good: iconButton("good", "Good answer", () => rate({ rating: "good" })),
    bad: iconButton("bad", "Bad answer", explain),
  };
  function show() {
    for (const [rating, element] of Object.entries(buttons)) element.ariaPressed = run.feedback?.rating === rating;
  }
  async function rate(given) {
    run.feedback = await post(path`runs/${run.id}/feedback`, given);
    show();
  }
  function explain() {
    const area = h("textarea", { name: "comment", maxlength: 2000 }, run.feedback?.comment);
    ask(
      { title: "What was wrong?", action: "Send feedback", submit: (values) => rate({ rating: "bad", ...values }) },
      field("Comment", area, "The agent recalls it when a like question is asked."),
    );
  }
  show();
  return Object.values(buttons);
}

export function ending(run, answer) {
  const taken = facts(run.agent, duration(run.usage.seconds), spent(run.usage));
  return [
    run.status === "cancelled" && badge("cancelled", "Stopped"),
    answer && copyButton("Copy answer", () => answer),
    feedback(run),
    h("a", { href: path`#/runs/${run.id}`, title: "Show the run's steps" }, taken),
  ];
}
