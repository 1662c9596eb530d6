import { api, signIn, SignInNeeded } from "./api.js";
import { renderForm } from "./form.js";

const ENDED = {
  approve: "Approved. You can close this page.",
  deny: "Denied. You can close this page.",
  expired: "Nobody decided in time, so it was denied.",
  withdrawn: "This request was withdrawn: its run was cancelled, or a new message took the turn.",
};
const id = new URLSearchParams(location.search).get("request")?.match(/^\w+/)?.[0];
const $ = (id) => document.getElementById(id);
// Characters that would hide or reorder what is being approved.
const visible = (text) => text.replace(/\p{Cf}/gu, (letter) => `\\u{${letter.codePointAt(0).toString(16)}}`);
let readAnswer;

async function reporting(work) {
  try {
    await work();
  } catch (error) {
    $("sign-in").hidden = !(error instanceof SignInNeeded);
    $("status").textContent = error.message;
  }
}

async function show() {
  if (!id) throw new Error("This link names no request.");
  const request = await api(`api/approvals/${id}`);
  const question = request.kind === "input";
  $("message").textContent = visible(request.message);
  $("origin").textContent = `Asked by ${request.step.split("/")[0]} in the chat ${request.chat_id}.`;
  $("arguments").textContent = visible(JSON.stringify(request.arguments, null, 2));
  $("arguments").hidden = question;
  $("remembering").hidden = !request.can_remember;
  $("approve").textContent = question ? "Send" : "Approve";
  readAnswer = question ? renderForm($("fields"), request.schema) : () => undefined;
  $("status").textContent = ENDED[request.decision] ?? "";
  [$("sign-in").hidden, $("request").hidden, $("choices").hidden] = [true, false, Boolean(request.decision)];
}

function onSubmit(form, work) {
  $(form).addEventListener("submit", (event) => {
    event.preventDefault();
    reporting(() => work(event.target.elements, event.submitter.value));
  });
}

onSubmit("sign-in", ({ token, keep }) => {
  signIn(token.value, keep.checked);
  return show();
});

onSubmit("request", async ({ remember, feedback }, decision) => {
  const approval = () => ({ content: readAnswer(), remember: remember.value ? { scope: remember.value } : undefined });
  const details = decision === "approve" ? approval() : { feedback: feedback.value || undefined };
  try {
    await api("api/approve", { request_id: id, decision, ...details });
    await show();
  } catch (error) {
    if (error.cause !== "conflict") throw error;
    await show();
    $("status").prepend("Your decision came too late. ");
  }
});

reporting(show);
