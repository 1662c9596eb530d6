// Drives the JavaScript clients for the Python tests. Prints its port, then takes {kind, chat, action, ...} by POST.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { HttpAgent } from "@ag-ui/client";
import { AbstractChat, DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses as approvalsAnswered } from "ai";

const id = () => crypto.randomUUID();

class UseChat {
  constructor({ url, headers, chat }) {
    const state = {
      status: "ready",
      messages: [],
      pushMessage: (message) => state.messages.push(message),
      popMessage: () => state.messages.pop(),
      replaceMessage: (n, message) => (state.messages[n] = message),
      snapshot: structuredClone,
    };
    const transport = new DefaultChatTransport({ api: `${url}/api/chat`, headers });
    this.chat = new (class extends AbstractChat {})({ id: chat, state, transport });
  }

  get parts() {
    return this.chat.lastMessage.role === "assistant" ? this.chat.lastMessage.parts : [];
  }

  async outcome(work) {
    await work;
    const asking = this.parts.find((part) => part.state === "approval-requested");
    const question = this.parts.find((part) => part.type === "tool-narthex_question" && part.state === "input-available");
    const text = this.parts.filter((part) => part.type === "text").map((part) => part.text).join("");
    const error = this.chat.error?.message;
    return { text, error, request: error ? null : (asking?.approval.id ?? question?.toolCallId), messages: this.chat.messages };
  }

  send({ text, image, messageId }) {
    const files = image && [{ type: "file", mediaType: "image/png", url: `data:image/png;base64,${image}` }];
    return this.outcome(this.chat.sendMessage({ text, files, messageId }));
  }

  async decide({ request, approved, content }) {
    if (!this.chat.messages.length) await this.chat.resumeStream();
    if (content) await this.chat.addToolOutput({ tool: "narthex_question", toolCallId: request, output: content });
    else await this.chat.addToolApprovalResponse({ id: request, approved });
    if (!content && !approvalsAnswered({ messages: this.chat.messages })) throw new Error("It would not be sent by itself.");
    return this.resume();
  }

  async approveInTurn({ requests }) {
    const ready = [];
    for (const request of requests) {
      await this.chat.addToolApprovalResponse({ id: request, approved: true });
      ready.push(approvalsAnswered({ messages: this.chat.messages }));
    }
    return { text: ready.join() };
  }

  resume = () => this.outcome(this.chat.sendMessage());
  regenerate = () => this.outcome(this.chat.regenerate());
  stop = () => this.chat.stop().then(() => ({}));
}

class AgUi {
  constructor({ url, headers, chat }) {
    this.agent = new HttpAgent({ url: `${url}/ag-ui`, headers, threadId: chat });
  }

  async run(parameters) {
    const outcome = { text: "" };
    const onEvent = ({ event }) => {
      if (event.type === "TEXT_MESSAGE_CONTENT" && !event.subagentRunId) outcome.text += event.delta;
      if (event.type === "RUN_ERROR") outcome.error = event.message;
      if (event.type === "RUN_FINISHED") outcome.request = event.outcome.interrupts?.[0].id;
    };
    await this.agent.runAgent(parameters, { onEvent }).catch((error) => (outcome.error ??= error.message));
    this.request = outcome.request;
    return { ...outcome, messages: this.agent.messages };
  }

  send({ text, image }) {
    const picture = { type: "image", source: { type: "data", value: image, mimeType: "image/png" } };
    this.agent.addMessage({ id: id(), role: "user", content: image ? [{ type: "text", text }, picture] : text });
    return this.run({});
  }

  decide = ({ request, approved, content }) => this.run({ resume: [{ interruptId: request, status: "resolved", payload: content ?? { approved } }] });
  resume = () => this.run({ resume: [{ interruptId: this.request, status: "cancelled" }] });
  stop = async () => (this.agent.abortRun(), {});
}

const clients = new Map();
const server = createServer(async (request, response) => {
  const order = await json(request);
  if (!clients.has(order.client)) clients.set(order.client, new (order.kind === "useChat" ? UseChat : AgUi)(order));
  const result = await clients.get(order.client)[order.action](order).catch((error) => ({ error: error.message }));
  response.end(JSON.stringify(result));
}).listen(0, "127.0.0.1", () => console.log(server.address().port));
